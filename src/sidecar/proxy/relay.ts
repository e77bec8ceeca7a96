import type { IncomingHttpHeaders, ServerResponse } from 'node:http';
import type { Readable } from 'node:stream';
import type { Dispatcher as Undici } from 'undici';
import type { Failure } from '../control/job.js';
import { internalError, Refusal } from '../refusal.js';
import type { ReplyReader } from '../wire/reply-reader.js';
import { isUnreachable, type Worker } from '../workers/worker.js';
import { ClientLine, whenClosed } from './client-line.js';
import type { Course, Outgoing } from './course.js';
import { headersForClient } from './headers.js';

/** A request that breaks two workers may be what breaks them. */
const MAX_DELIVERIES = 2;
const TIMEOUTS = new Set(['UND_ERR_HEADERS_TIMEOUT', 'UND_ERR_BODY_TIMEOUT']);

export interface RelayOptions {
  readonly workers: readonly Worker[];
  readonly clientTimeout: number;
  onWorkerError(worker: Worker, error: Error): void;
}

interface Attempt {
  readonly worker: Worker;
  readonly replyHeaders: IncomingHttpHeaders | undefined;
  controller?: Undici.DispatchController;
  head?: { readonly status: number; readonly headers: IncomingHttpHeaders };
  reader?: ReplyReader;
}

/**
 * Carries one request to a worker and its reply back. The reply's head waits for its first byte,
 * because until then another worker can take over unnoticed.
 */
export class Relay implements Undici.DispatchHandler {
  private readonly client: ClientLine;
  private attempt: Attempt | undefined;
  private attempts = 0;
  private deliveries = 0;
  private isOver = false;

  constructor(
    response: ServerResponse,
    private readonly course: Course,
    private readonly options: RelayOptions,
  ) {
    this.client = new ClientLine(response, options.clientTimeout);
    whenClosed(response, () => this.finish('cancelled'));
  }

  start(): void {
    try {
      this.course.begin((outgoing) => this.send(outgoing));
    } catch (error) {
      const isRefusal = error instanceof Refusal;
      this.fail('refused', isRefusal ? error : internalError());
      if (!isRefusal) throw error;
    }
  }

  fail(failure: Failure, refusal: Refusal): void {
    const reader = this.attempt?.reader;
    if (!this.finish(failure)) return;
    // The client may have had the whole stream already.
    if (this.client.hasBegun && reader?.facts.stage === 'ended') this.client.end('');
    else this.client.fail(this.course.api, refusal, reader?.isBetweenEvents ?? false);
  }

  onRequestStart(controller: Undici.DispatchController): void {
    if (this.attempt) this.attempt.controller = controller;
    if (this.isOver) controller.abort(new Error('the request is over'));
  }

  onResponseStart(_: unknown, status: number, workerHeaders: IncomingHttpHeaders): void {
    const { attempt } = this;
    if (!attempt || status < 200) return;
    const headers = { ...headersForClient(workerHeaders), ...attempt.replyHeaders };
    const isStream = /^text\/event-stream/i.test(String(headers['content-type']));
    if (isStream) {
      // An error may have to be added; and nginx is not to collect the events.
      delete headers['content-length'];
      headers['x-accel-buffering'] = 'no';
    }
    attempt.head = { status, headers };
    const isReadable = status < 300 && !headers['content-encoding'];
    attempt.reader = isReadable ? this.course.readerFor(isStream) : undefined;
  }

  onResponseData(controller: Undici.DispatchController, chunk: Buffer): void {
    const reader = this.attempt?.reader;
    const bytes = reader ? reader.push(chunk) : chunk;
    if (this.isOver || bytes.length === 0) return;
    if (reader) this.course.onProgress(reader.facts);
    this.beginReply();
    this.client.write(bytes, controller);
  }

  onResponseEnd(): void {
    const { head, reader } = this.attempt ?? {};
    const rest = reader?.end() ?? '';
    const status = head?.status ?? 500;
    if (this.attempt) this.attempt.controller = undefined;
    if (!this.finish(status < 300 ? undefined : status < 500 ? 'rejected' : 'failed')) return;
    this.beginReply();
    this.client.end(rest);
  }

  onResponseError(_: unknown, error: NodeJS.ErrnoException): void {
    if (this.isOver || !this.attempt) return;
    const { worker, controller } = this.attempt;
    this.attempt.controller = undefined;
    if (error.code === 'UND_ERR_INVALID_ARG') {
      this.fail('unreached', new Refusal(400, 'a header or the query cannot be forwarded'));
      return;
    }
    this.options.onWorkerError(worker, error);
    const failure = controller && !isUnreachable(error) ? 'failed' : 'unreached';
    if (failure === 'failed') this.deliveries++;
    if (TIMEOUTS.has(error.code ?? '')) {
      this.fail(failure, new Refusal(504, 'the worker has been silent for too long'));
    } else if (this.mayRetry()) this.course.retry(failure);
    else if (this.deliveries > 0) this.fail(failure, new Refusal(502, 'the worker broke off'));
    else this.fail(failure, new Refusal(503, 'no worker can be reached'));
  }

  private mayRetry(): boolean {
    const { workers } = this.options;
    return (
      !this.client.hasBegun &&
      this.deliveries < MAX_DELIVERIES &&
      this.attempts < workers.length + MAX_DELIVERIES &&
      workers.some(({ healthy }) => healthy)
    );
  }

  private send({ worker, method, path, headers, body, replyHeaders }: Outgoing): void {
    this.attempts++;
    this.attempt = { worker, replyHeaders };
    const size = body.reduce((sum, piece) => sum + piece.length, 0);
    const request = {
      method,
      path: worker.address.basePath + path,
      headers: size > 0 ? { ...headers, 'content-length': String(size) } : headers,
      // undici takes any iterable, though its types name only streams.
      body: size > 0 ? (consume([...body]) as unknown as Readable) : null,
    };
    worker.pool.dispatch(request, this);
  }

  private beginReply(): void {
    const head = this.attempt?.head;
    if (this.client.hasBegun || !head) return;
    this.course.dropBody();
    this.client.begin(head.status, head.headers);
  }

  /** Returns false if the request was over already. */
  private finish(failure: Failure | undefined): boolean {
    if (this.isOver) return false;
    this.isOver = true;
    // vLLM stops generating when its connection closes.
    this.attempt?.controller?.abort(new Error('the request is over'));
    this.course.dropBody();
    this.course.end(failure, this.attempt?.reader?.facts);
    return true;
  }
}

/** Lets go of each piece as it is written. undici would keep a buffer until the stream's end. */
function* consume(pieces: Buffer[]): Generator<Buffer> {
  for (let piece = pieces.shift(); piece; piece = pieces.shift()) yield piece;
}
