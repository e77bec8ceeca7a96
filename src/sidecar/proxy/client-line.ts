import type { IncomingHttpHeaders, ServerResponse } from 'node:http';
import type { Refusal } from '../refusal.js';
import type { Api } from '../wire/api.js';

export interface Source {
  pause(): void;
  resume(): void;
}

/** The way back to one client. One that stops reading slows its worker's stream, then is cut off. */
export class ClientLine {
  private stall: NodeJS.Timeout | undefined;

  constructor(
    private readonly response: ServerResponse,
    private readonly timeoutSeconds: number,
  ) {
    whenClosed(response, () => clearTimeout(this.stall));
  }

  get hasBegun(): boolean {
    return this.response.headersSent;
  }

  begin(status: number, headers: IncomingHttpHeaders): void {
    this.response.writeHead(status, headers);
  }

  write(bytes: Buffer, source: Source): void {
    if (this.response.write(bytes) || this.stall) return;
    source.pause();
    this.watch();
    this.response.once('drain', () => {
      clearTimeout(this.stall);
      this.stall = undefined;
      source.resume();
    });
  }

  end(bytes: Buffer | string): void {
    this.response.end(bytes);
    if (this.response.writableLength > 0) this.watch();
  }

  /** Tells the client in its API's shape, or by breaking the line if nothing well-formed can follow. */
  fail(api: Api, refusal: Refusal, isBetweenEvents: boolean): void {
    if (!this.hasBegun) {
      this.begin(refusal.statusCode, errorHeaders(refusal));
      this.end(JSON.stringify(api.errorBody(refusal)));
    } else if (isBetweenEvents) this.end(api.errorFrame(refusal));
    else this.response.req.socket.destroy();
  }

  private watch(): void {
    this.stall ??= setTimeout(
      () => this.response.req.socket.destroy(),
      this.timeoutSeconds * 1000,
    ).unref();
  }
}

/** Calls `action` once the reply has been sent or its connection is gone. */
export function whenClosed(response: ServerResponse, action: () => void): void {
  const { socket } = response.req;
  const onClose = (): void => {
    socket.off('close', onClose);
    response.off('close', onClose);
    action();
  };
  response.on('close', onClose);
  // A pipelined request's reply has no connection yet, and would not hear of its end.
  if (!response.socket) socket.on('close', onClose);
}

export function errorHeaders({ statusCode }: Refusal): Record<string, string> {
  const mayRetry = statusCode === 429 || statusCode === 503;
  return { 'content-type': 'application/json', ...(mayRetry ? { 'retry-after': '1' } : {}) };
}
