import { randomUUID } from 'node:crypto';
import type { Clock } from '../clock.js';
import type { Job } from '../control/job.js';
import type { LeaseView } from './schemas.js';

/** A caller's place in the queue, and then its seat. It expires unless the caller keeps in touch. */
export class Lease {
  readonly id = randomUUID();
  job!: Job;
  /** Calls that wait for the grant. While there is one, the caller has not vanished. */
  private readonly waiters = new Set<() => void>();
  private cancelExpiry = (): void => {};

  constructor(
    private readonly ttlSeconds: number,
    private readonly clock: Clock,
    private readonly onExpiry: () => void,
  ) {}

  /** Resolves on the grant, after `seconds`, or when the caller leaves. Renews the lease. */
  async wait(seconds: number, callerLeft: AbortSignal): Promise<void> {
    const { clock, job, waiters } = this;
    this.cancelExpiry();
    if (!job.worker && seconds > 0 && !callerLeft.aborted) {
      await new Promise<void>((resolve) => {
        const wake = (): void => {
          waiters.delete(wake);
          cancelTimer();
          resolve();
        };
        const cancelTimer = clock.at(clock.now() + seconds, wake);
        waiters.add(wake);
        callerLeft.addEventListener('abort', wake);
      });
    }
    this.cancelExpiry();
    if (job.isEnded || waiters.size > 0) return;
    this.cancelExpiry = clock.at(clock.now() + this.ttlSeconds, this.onExpiry);
  }

  wake(): void {
    for (const wake of this.waiters) wake();
  }

  close(): void {
    this.cancelExpiry();
    this.wake();
  }

  view(): LeaseView {
    const { id, job, ttlSeconds } = this;
    if (!job.worker) {
      return {
        lease: id,
        state: 'held',
        ttlSeconds,
        heldSeconds: this.clock.now() - job.arrivedAt,
      };
    }
    return {
      lease: id,
      state: 'granted',
      ttlSeconds,
      heldSeconds: job.heldSeconds,
      worker: job.worker.url,
      expectedCachedTokens: job.ticket.expectedCachedTokens,
      priority: job.priority,
    };
  }
}
