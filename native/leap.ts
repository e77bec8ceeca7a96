// A leap is a scheduled step and the steps after it that would schedule the very same batch. The
// planner finds how many that is. It may answer too few, which only costs time, but never too many.

import { BlockPool } from './block-pool';
import { Config } from './config';
import { HostTier } from './host-tier';
import { Request } from './request';
import { Scheduler } from './scheduler';

/** Keeps a leap's time in picoseconds within 63 bits, for steps of up to two minutes. */
const MAX_STEPS: i32 = 65_536;

export class LeapPlanner {
  private leaps: i64 = 0;
  /** The count of admissions when the running requests were last found to share no work. */
  private apartAt: i64 = -1;

  constructor(
    private config: Config,
    private scheduler: Scheduler,
    private pool: BlockPool,
    private host: HostTier,
  ) {}

  /** Called just after a step has been scheduled. The answer counts that step. */
  plan(batchTokens: i32): i32 {
    if (!this.config.leaps || this.scheduler.preempted) return 1;
    const steps = this.stepsInShape();
    if (steps === 1) return 1;
    const orderMatters =
      this.headMightFit() || this.mightRegisterTwice() || this.storesInterleave(steps);
    return orderMatters
      ? min(steps, this.stepsWithinBlocks())
      : this.stepsThatFit(steps, batchTokens);
  }

  /** Up to the first finish, first token or last full chunk. */
  private stepsInShape(): i32 {
    const running = this.scheduler.running;
    let steps = MAX_STEPS;
    for (let i = 0; i < running.length; i++) {
      const request = running[i];
      if (request.chunk === 0) continue;
      const uncomputed = request.tokens - request.computed;
      const decodes = uncomputed === 1 && request.tokens > request.promptTokens;
      steps = min(
        steps,
        decodes ? request.finalTokens - request.tokens : uncomputed / request.chunk,
      );
    }
    return steps;
  }

  /** Up to the first allocation that would fail. */
  private stepsThatFit(most: i32, batchTokens: i32): i32 {
    // Rounding up to whole blocks adds at most one for each request.
    const room = i64(this.pool.free.blocks - this.scheduler.running.length) * this.config.blockSize;
    if (i64(most) * batchTokens <= room || this.fits(most)) return most;
    let fitting = 1;
    let failing = most;
    while (failing - fitting > 1) {
      const middle = (fitting + failing) >> 1;
      if (this.fits(middle)) fitting = middle;
      else failing = middle;
    }
    return fitting;
  }

  private fits(steps: i32): bool {
    const running = this.scheduler.running;
    let fresh: i64 = 0;
    for (let i = 0; i < running.length; i++) {
      const request = running[i];
      if (request.chunk === 0) continue;
      fresh += this.config.blocksFor(request.computedAfter(steps)) - request.blocks;
    }
    return fresh <= this.pool.free.blocks;
  }

  /** Up to the first block that is filled or begun. Until then, neither cache changes at all. */
  private stepsWithinBlocks(): i32 {
    const running = this.scheduler.running;
    const blockSize = this.config.blockSize;
    let steps = MAX_STEPS;
    for (let i = 0; i < running.length; i++) {
      const request = running[i];
      if (request.chunk === 0) continue;
      const filled = request.computedAfter(1) % blockSize;
      steps = min(steps, filled === 0 ? 1 : 1 + (blockSize - 1 - filled) / request.chunk);
    }
    return steps;
  }

  /**
   * A head that must fit whole needs a free block for each of its blocks that no running request
   * holds. Running requests can come to hold more of them only by using up as many free blocks, less
   * one that is already begun. So a head that is short by more than one stays short.
   */
  private headMightFit(): bool {
    const head = this.scheduler.blockedHead;
    if (!head) return false;
    if (!this.config.reserveFullSequence) return true;
    const needed = this.config.blocksFor(head.tokens) - this.pool.heldDepth(head) - 1;
    return needed + this.config.watermarkBlocks <= this.pool.free.blocks;
  }

  /** Two requests that compute the same blocks register them in an order that only steps show. */
  private mightRegisterTwice(): bool {
    if (this.apartAt === this.scheduler.admissions) return false;
    const running = this.scheduler.running;
    const mark = this.leaps++;
    let scheduled = 0;
    for (let i = 0; i < running.length; i++) {
      const request = running[i];
      if (request.chunk === 0) continue;
      if (!markBranchesAhead(request, mark)) return true;
      scheduled++;
    }
    if (scheduled === running.length) this.apartAt = this.scheduler.admissions;
    return false;
  }

  /** One request's stores add up to one large store, unless they meet blocks of other requests. */
  private storesInterleave(steps: i32): bool {
    if (this.config.hostBlocks === 0) return false;
    const running = this.scheduler.running;
    let storers = 0;
    for (let i = 0; i < running.length; i++) {
      const request = running[i];
      if (request.chunk === 0) continue;
      const stored = request.storedBlocks;
      if (this.host.storable(request, request.computedAfter(steps)) <= stored) continue;
      if (++storers > 1 || this.host.depth(request.path, stored + 1) > stored) return true;
    }
    return false;
  }
}

/** Marks the branches on which a request has blocks still to register. False if one was marked. */
function markBranchesAhead(request: Request, mark: i64): bool {
  const path = request.path;
  for (let segment = path.length - 1; segment >= 0; segment--) {
    if (path.endOf(segment, i32.MAX_VALUE) <= request.hashedBlocks) break;
    const branch = path.branchAt(segment);
    if (branch.leapMark === mark) return false;
    branch.leapMark = mark;
  }
  return true;
}
