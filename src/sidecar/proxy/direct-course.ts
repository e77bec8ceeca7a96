import type { IncomingMessage } from 'node:http';
import type { Api } from '../wire/api.js';
import type { Worker } from '../workers/worker.js';
import type { BodyStore } from './body-store.js';
import type { Course, Outgoing } from './course.js';
import { headersForWorker, queryOf } from './headers.js';

export interface Passage {
  readonly api: Api;
  /** One of the sidecar's own routes, never the client's text. */
  readonly path: string;
  chooseWorker(): Worker;
}

/** A request that no policy has a say in. It goes at once, and its reply is not read. */
export class DirectCourse implements Course {
  readonly api: Api;
  private send: ((outgoing: Outgoing) => void) | undefined;
  private body: Buffer[];

  constructor(
    private readonly passage: Passage,
    private readonly request: IncomingMessage,
    bytes: Buffer,
    private readonly bodies: BodyStore,
  ) {
    this.api = passage.api;
    this.body = [bytes];
  }

  begin(send: (outgoing: Outgoing) => void): void {
    this.send = send;
    this.retry();
  }

  retry(): void {
    const { passage, request, body } = this;
    this.send?.({
      worker: passage.chooseWorker(),
      method: request.method ?? 'GET',
      path: passage.path + queryOf(request.url ?? ''),
      headers: headersForWorker(request.headers),
      body,
    });
  }

  readerFor(): undefined {
    return undefined;
  }

  dropBody(): void {
    this.bodies.release(this.body[0]?.length ?? 0);
    this.body = [];
  }

  onProgress(): void {}

  end(): void {}
}
