// Copies of blocks in host memory, under LRU. Every use refreshes a whole prefix, tail first, so a
// block never outlives its prefix. Each branch therefore holds one unbroken range, in spans whose
// age rises with depth.

import { Config } from './config';
import { Branch, BranchIndex, Path } from './content';
import { Request } from './request';

export class Span {
  branch: Branch | null = null;
  low: i32 = 0;
  high: i32 = 0;
  deeper: Span | null = null;
  older: Span | null = null;
  newer: Span | null = null;
}

export class HostTier {
  storedBlocks: i64 = 0;
  loadedBlocks: i64 = 0;
  private blocks: i32 = 0;
  private linkFreeAt: i64 = 0;
  private oldest: Span | null = null;
  private newest: Span | null = null;
  private spare: Span[] = [];

  constructor(
    private config: Config,
    private branches: BranchIndex,
  ) {}

  /** How many leading blocks of a path it has, up to `limit`. */
  depth(path: Path, limit: i32): i32 {
    for (let segment = 0; segment < path.length; segment++) {
      const hostEnd = path.branchAt(segment).hostEnd;
      if (hostEnd < path.endOf(segment, limit)) return hostEnd;
    }
    return limit;
  }

  /** Queues a transfer of the blocks from `from` up to `to`, and returns when it will be done. */
  load(path: Path, from: i32, to: i32, now: i64): i64 {
    this.refresh(path, to);
    this.loadedBlocks += to - from;
    const microseconds = (this.config.hostLoadPsPerBlock * (to - from)) / 1_000_000 + 1;
    this.linkFreeAt = max(now, this.linkFreeAt) + microseconds;
    return this.linkFreeAt;
  }

  /** The leading blocks that should have been copied once a request has computed `tokens`. */
  storable(request: Request, tokens: i32): i32 {
    const eligible = this.config.hostStoresOutput ? tokens : min(tokens, request.promptTokens);
    return min(this.config.fullBlocksIn(eligible), this.config.hostBlocks);
  }

  store(request: Request, tokens: i32): void {
    const blocks = this.storable(request, tokens);
    if (blocks <= request.storedBlocks) return;
    request.storedBlocks = blocks;
    this.refresh(request.path, blocks);
  }

  /** Makes the first `blocks` of a path the most recently used, copying those that are missing. */
  private refresh(path: Path, blocks: i32): void {
    for (let segment = path.length - 1; segment >= 0; segment--) {
      const branch = path.branchAt(segment);
      const end = path.endOf(segment, blocks);
      if (end > branch.start) this.refreshBranch(branch, end);
    }
    while (this.blocks > this.config.hostBlocks) this.evict(this.blocks - this.config.hostBlocks);
  }

  private refreshBranch(branch: Branch, end: i32): void {
    const added = max(0, end - branch.hostEnd);
    branch.hostEnd += added;
    this.blocks += added;
    this.storedBlocks += added;
    branch.users++;
    let rest = branch.spans;
    for (; rest && rest.high <= end; rest = rest!.deeper) this.discard(rest);
    if (rest) rest.low = end;

    const span = this.spare.length > 0 ? this.spare.pop() : new Span();
    span.branch = branch;
    span.low = branch.start;
    span.high = end;
    span.deeper = rest;
    branch.spans = span;
    const newest = this.newest;
    span.older = newest;
    span.newer = null;
    if (newest) newest.newer = span;
    else this.oldest = span;
    this.newest = span;
  }

  private evict(most: i32): void {
    const span = this.oldest!;
    const branch = span.branch!;
    const evicted = min(most, span.high - span.low);
    span.high -= evicted;
    branch.hostEnd = span.high;
    this.blocks -= evicted;
    if (span.high > span.low) return;
    let above = branch.spans!;
    if (above === span) branch.spans = null;
    else {
      while (above.deeper !== span) above = above.deeper!;
      above.deeper = null;
    }
    this.discard(span);
  }

  private discard(span: Span): void {
    const older = span.older;
    const newer = span.newer;
    if (older) older.newer = newer;
    else this.oldest = newer;
    if (newer) newer.older = older;
    else this.newest = older;
    this.branches.release(span.branch!);
    this.spare.push(span);
  }
}
