// vLLM's block pool and KV-cache manager, on runs. A request's hashed blocks are exactly the runs in
// its table, and a run is in the free queue exactly when no table has it.

import { Config } from './config';
import { BranchIndex } from './content';
import { Claim, FreeQueue } from './free-queue';
import { Request } from './request';
import { Run, RunIndex } from './runs';

export class BlockPool {
  free: FreeQueue;
  /** Set by `lookUp`: the hit blocks that are in the free queue, and those that are also pinned. */
  idleHits: i32 = 0;
  pinnedHits: i32 = 0;
  private runs: RunIndex;
  private pieces: Run[] = [];

  constructor(
    private config: Config,
    branches: BranchIndex,
  ) {
    const runs = new RunIndex(branches);
    this.runs = runs;
    this.free = new FreeQueue(config, branches, runs);
  }

  /** The leading blocks of a waiting request that are cached. Changes no block. */
  lookUp(request: Request): i32 {
    // The last token is always computed, since it yields the next.
    const limit = this.config.fullBlocksIn(request.tokens - 1);
    const path = request.path;
    let hits = 0;
    this.idleHits = 0;
    this.pinnedHits = 0;
    for (let segment = 0; segment < path.length; segment++) {
      const end = path.endOf(segment, limit);
      while (hits < end) {
        const run = this.runs.firstCopy(path.branchAt(segment), hits);
        if (!run) return hits;
        const blocks = min(end, this.runs.firstCopyEnd) - hits;
        const claim = run.claim;
        if (claim) this.idleHits += blocks;
        if (claim && claim.pinned) this.pinnedHits += blocks;
        hits += blocks;
      }
    }
    return hits;
  }

  /** How far along a request's path some running request holds a copy. */
  heldDepth(request: Request): i32 {
    const path = request.path;
    let depth = 0;
    for (let segment = 0; segment < path.length; segment++) {
      const end = path.endOf(segment, i32.MAX_VALUE);
      for (let run = path.branchAt(segment).runs; run; run = run!.nextInBranch) {
        if (run.holders > 0 && run.low < end) depth = max(depth, min(run.high, end));
      }
    }
    return depth;
  }

  /** Starts a request's table with the blocks that `lookUp` found. */
  holdHits(request: Request, hits: i32): void {
    const path = request.path;
    let block = 0;
    for (let segment = 0; block < hits; segment++) {
      const end = path.endOf(segment, hits);
      while (block < end) {
        let run = this.runs.firstCopy(path.branchAt(segment), block)!;
        const high = min(end, this.runs.firstCopyEnd);
        if (run.low < block) run = this.runs.split(run, block);
        if (run.high > high) this.runs.split(run, high);
        if (run.holders++ === 0) this.free.withdraw(run);
        request.heldRuns.push(run);
        request.heldEnds.push(high);
        block = high;
      }
    }
    request.blocks = hits;
    request.hashedBlocks = hits;
    request.segment = 0;
  }

  @inline
  hasRoom(request: Request, tokens: i32): bool {
    return tokens <= i64(request.blocks + this.free.blocks) * this.config.blockSize;
  }

  /** Grows a table to hold `tokens`, and registers its full blocks. They must fit. */
  @inline
  grow(request: Request, tokens: i32): void {
    if (tokens >= request.blocks * this.config.blockSize)
      this.free.take(this.extend(request, tokens));
  }

  /** Like `grow`, but returns how many blocks the caller must still take from the free queue. */
  @inline
  extend(request: Request, tokens: i32): i32 {
    const blocks = this.config.blocksFor(tokens);
    const fresh = blocks - request.blocks;
    request.blocks = blocks;
    const full = blocks * this.config.blockSize === tokens ? blocks : blocks - 1;
    while (request.hashedBlocks < full) {
      const end = request.path.endOf(request.segment, full);
      if (end > request.hashedBlocks) this.register(request, end);
      else request.segment++;
    }
    return fresh;
  }

  /** Empties a table, tail first. Returns the id of the claim on what went idle, or -1. */
  release(request: Request): i32 {
    let claim: Claim | null = null;
    if (request.blocks > request.hashedBlocks) {
      if (!this.config.reuseUnhashedFirst) claim = this.claimFor(request);
      this.free.addUnhashed(claim);
    }
    while (request.heldRuns.length > 0) {
      const end = request.heldEnds.pop();
      let piece = request.heldRuns.pop();
      for (; piece.high < end; piece = piece.upperPiece!) this.pieces.push(piece);
      while (true) {
        if (--piece.holders === 0) {
          if (!claim) claim = this.claimFor(request);
          this.free.append(claim, piece);
        }
        if (this.pieces.length === 0) break;
        piece = this.pieces.pop();
      }
    }
    request.blocks = 0;
    request.hashedBlocks = 0;
    return claim ? claim.id : -1;
  }

  private claimFor(request: Request): Claim {
    return this.free.open(request.path.leaf, request.hashedBlocks);
  }

  /** Gives hashes to the table's blocks up to `end`, all on the current segment. */
  private register(request: Request, end: i32): void {
    const branch = request.path.branchAt(request.segment);
    const start = request.hashedBlocks;
    const last = request.heldRuns.length - 1;
    request.hashedBlocks = end;
    if (last >= 0) {
      let tail = request.heldRuns[last];
      while (tail.high < start) tail = tail.upperPiece!;
      if (tail.branch === branch && tail.holders === 1 && this.runs.canGrow(tail, end)) {
        tail.high = end;
        request.heldEnds[last] = end;
        return;
      }
    }
    request.heldRuns.push(this.runs.add(branch, start, end));
    request.heldEnds.push(end);
  }
}
