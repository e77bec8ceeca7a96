import { Request } from './request';

/** Waiting requests in FCFS order. With `byKey`, the head is the one with the lowest key instead. */
export class WaitingQueue {
  private front: Request | null = null;
  private back: Request | null = null;
  /** The request with the lowest key, if it is known. */
  private best: Request | null = null;

  constructor(private byKey: bool) {}

  get head(): Request | null {
    if (!this.byKey) return this.front;
    let best = this.best;
    if (best) return best;
    for (let request = this.front; request; request = request!.behind) {
      if (!best || request.precedes(best)) best = request;
    }
    this.best = best;
    return best;
  }

  pushBack(request: Request): void {
    this.link(request, this.back, null);
  }

  pushFront(request: Request): void {
    this.link(request, null, this.front);
  }

  setKey(request: Request, key: f64): void {
    request.key = key;
    this.best = null;
  }

  remove(request: Request): void {
    const ahead = request.ahead;
    const behind = request.behind;
    if (ahead) ahead.behind = behind;
    else this.front = behind;
    if (behind) behind.ahead = ahead;
    else this.back = ahead;
    if (this.best === request) this.best = null;
  }

  private link(request: Request, ahead: Request | null, behind: Request | null): void {
    request.ahead = ahead;
    request.behind = behind;
    if (ahead) ahead.behind = request;
    else this.front = request;
    if (behind) behind.ahead = request;
    else this.back = request;
    const best = this.best;
    if (best && request.precedes(best)) this.best = request;
  }
}
