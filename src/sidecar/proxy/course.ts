import type { IncomingHttpHeaders } from 'node:http';
import type { Failure } from '../control/job.js';
import type { Api } from '../wire/api.js';
import type { ReplyFacts } from '../wire/reply-facts.js';
import type { ReplyReader } from '../wire/reply-reader.js';
import type { Worker } from '../workers/worker.js';

export interface Outgoing {
  readonly worker: Worker;
  readonly method: string;
  readonly path: string;
  readonly headers: IncomingHttpHeaders;
  readonly body: readonly Buffer[];
  /** The sidecar's own headers for the reply. */
  readonly replyHeaders?: IncomingHttpHeaders;
}

/** Decides when and where one client's request goes, and hears what became of it. */
export interface Course {
  /** Gives errors their shape. */
  readonly api: Api;
  /** Calls `send` when it is time, and again after each `retry`. May throw a `Refusal`. */
  begin(send: (outgoing: Outgoing) => void): void;
  retry(failure: Failure): void;
  /** For a successful reply. Without a reader, its bytes are passed on as they come. */
  readerFor(isStream: boolean): ReplyReader | undefined;
  /** More of the reply has been read. The client has not seen it yet. */
  onProgress(facts: ReplyFacts): void;
  /** The reply has begun or the request is over, so its body is needed no more. Idempotent. */
  dropBody(): void;
  /** `failure` is undefined if the worker ended a successful reply itself. Called once. */
  end(failure: Failure | undefined, facts: ReplyFacts | undefined): void;
}
