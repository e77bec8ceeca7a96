// vLLM's free queue, as groups. Empty blocks come first. Then come claims: each holds the blocks that
// one release left idle, deepest first, and lives for as long as it holds any. Claims are evicted in
// order of release, unless keys say otherwise.

import { Config } from './config';
import { Branch, BranchIndex } from './content';
import { onClaimEnd, onEvict } from './events';
import { Run, RunIndex } from './runs';

export class Claim {
  /** The released request's path, and how many of its blocks had hashes. */
  leaf: Branch | null = null;
  pathEnd: i32 = 0;
  /** Its runs never overlap in depth. */
  deepest: Run | null = null;
  shallowest: Run | null = null;
  /** A partly filled block, which goes before the runs. It counts in `blocks`. */
  hasUnhashed: bool = false;
  blocks: i32 = 0;
  key: f64 = 0;
  pinned: bool = false;
  older: Claim | null = null;
  newer: Claim | null = null;

  constructor(public id: i32) {}

  outlasts(other: Claim): bool {
    return this.pinned === other.pinned ? this.key < other.key : this.pinned;
  }

  /** Puts `run` just ahead of `shallower`, or last. Counts nothing. */
  link(run: Run, shallower: Run | null): void {
    const deeper = shallower ? shallower.deeper : this.shallowest;
    run.claim = this;
    run.deeper = deeper;
    run.shallower = shallower;
    if (deeper) deeper.shallower = run;
    else this.deepest = run;
    if (shallower) shallower.deeper = run;
    else this.shallowest = run;
  }

  unlink(run: Run): void {
    const deeper = run.deeper;
    const shallower = run.shallower;
    if (deeper) deeper.shallower = shallower;
    else this.deepest = shallower;
    if (shallower) shallower.deeper = deeper;
    else this.shallowest = deeper;
    run.claim = null;
  }

  /** Where its path leaves `branch`; 0 if it never gets there. */
  endOn(branch: Branch): i32 {
    let end = this.pathEnd;
    for (let on = this.leaf; on; on = on!.parent) {
      if (on === branch) return end;
      end = min(end, on.start);
    }
    return 0;
  }
}

export class FreeQueue {
  /** All free blocks; those with no content; those in pinned claims. */
  blocks: i32;
  emptyBlocks: i32;
  pinnedBlocks: i32 = 0;
  evictedBlocks: i64 = 0;
  claimsById: Claim[] = [];
  private spare: Claim[] = [];
  private oldest: Claim | null = null;
  private newest: Claim | null = null;
  private hasKeys: bool = false;
  /** The next claim to lose blocks, if it is known. */
  private victim: Claim | null = null;
  /** Set by `bestSharer`: its answer holds for the blocks from here up. */
  private sharedFrom: i32 = 0;

  constructor(
    private config: Config,
    private branches: BranchIndex,
    private runs: RunIndex,
  ) {
    this.blocks = config.usableBlocks;
    this.emptyBlocks = config.usableBlocks;
  }

  /** The caller must give the new claim a block. */
  open(leaf: Branch, pathEnd: i32): Claim {
    if (this.spare.length === 0) {
      const created = new Claim(this.claimsById.length);
      this.claimsById.push(created);
      this.spare.push(created);
    }
    const claim = this.spare.pop();
    claim.leaf = leaf;
    claim.pathEnd = pathEnd;
    claim.key = 0;
    claim.pinned = false;
    leaf.users++;
    for (let on: Branch | null = leaf; on; on = on.parent) on.claims++;
    const newest = this.newest;
    claim.older = newest;
    claim.newer = null;
    if (newest) newest.newer = claim;
    else this.oldest = claim;
    this.newest = claim;
    this.victim = null;
    return claim;
  }

  setKey(claim: Claim, key: f64, pinned: bool): void {
    if (pinned !== claim.pinned) this.pinnedBlocks += pinned ? claim.blocks : -claim.blocks;
    claim.key = key;
    claim.pinned = pinned;
    this.hasKeys = true;
    this.victim = null;
  }

  /** Frees a block that has no hash: into `claim`, or to the front of the queue. */
  addUnhashed(claim: Claim | null): void {
    if (claim) {
      claim.hasUnhashed = true;
      this.count(claim, 1);
    } else {
      this.emptyBlocks++;
      this.blocks++;
    }
  }

  /** Frees a run that is shallower than all of the claim's. Neighbours merge, so runs stay few. */
  append(claim: Claim, run: Run): void {
    this.count(claim, run.high - run.low);
    const above = claim.shallowest;
    if (above && above.branch === run.branch && above.low === run.high) {
      if (!this.runs.hasDuplicate(above)) {
        run.high = above.high;
        claim.unlink(above);
        this.runs.remove(above);
      }
    }
    claim.link(run, null);
  }

  /** Takes an idle run out of the queue, with its content. */
  withdraw(run: Run): void {
    const claim = run.claim!;
    claim.unlink(run);
    this.count(claim, run.low - run.high);
  }

  /** Takes blocks from the front of the queue, evicting what they held. There must be enough. */
  take(blocks: i32): void {
    const empty = min(blocks, this.emptyBlocks);
    this.emptyBlocks -= empty;
    this.blocks -= empty;
    for (let wanted = blocks - empty; wanted > 0; ) wanted -= this.takeFrom(this.worst(), wanted);
  }

  /** Returns the blocks taken: 0 if the claim's tail passed to a sharer instead. */
  private takeFrom(claim: Claim, wanted: i32): i32 {
    if (claim.hasUnhashed) {
      claim.hasUnhashed = false;
      this.count(claim, -1);
      return 1;
    }
    const run = claim.deepest!;
    this.sharedFrom = run.low;
    const sharer = this.hasKeys && run.branch!.claims > 1 ? this.bestSharer(claim, run) : null;
    if (sharer) {
      this.handOver(
        this.sharedFrom > run.low ? this.runs.split(run, this.sharedFrom) : run,
        sharer,
      );
      return 0;
    }
    const taken = min(wanted, run.high - this.sharedFrom);
    run.high -= taken;
    if (run.high === run.low) {
      claim.unlink(run);
      this.runs.remove(run);
    }
    this.evictedBlocks += taken;
    if (this.config.reportsClaims) onEvict(claim.id, taken);
    this.count(claim, -taken);
    return taken;
  }

  /**
   * A shared prefix stays as long as its best-placed sharer. This finds the claim, if any, that
   * outlasts `owner`, has the top block of `run` on its path, and has no copy of its own.
   */
  private bestSharer(owner: Claim, run: Run): Claim | null {
    const top = run.high - 1;
    let best: Claim | null = null;
    for (let claim = this.oldest; claim; claim = claim!.newer) {
      if (!claim.outlasts(owner)) continue;
      const end = claim.endOn(run.branch!);
      if (end <= top) {
        this.sharedFrom = max(this.sharedFrom, end);
        continue;
      }
      let own = claim.deepest;
      while (own && own.low > top) own = own.shallower;
      const hasCopy = own !== null && own.high > top;
      if (own) this.sharedFrom = max(this.sharedFrom, hasCopy ? own.low : own.high);
      if (!hasCopy && (!best || !best.outlasts(claim))) best = claim;
    }
    return best;
  }

  private handOver(run: Run, sharer: Claim): void {
    this.withdraw(run);
    let below = sharer.deepest;
    while (below && below.low > run.low) below = below.shallower;
    sharer.link(run, below);
    this.count(sharer, run.high - run.low);
  }

  private worst(): Claim {
    if (!this.hasKeys) return this.oldest!;
    if (!this.victim) {
      let worst = this.oldest!;
      for (let claim = worst.newer; claim; claim = claim!.newer) {
        if (worst.outlasts(claim)) worst = claim;
      }
      this.victim = worst;
    }
    return this.victim!;
  }

  private count(claim: Claim, change: i32): void {
    claim.blocks += change;
    this.blocks += change;
    if (claim.pinned) this.pinnedBlocks += change;
    if (claim.blocks === 0) this.close(claim);
  }

  private close(claim: Claim): void {
    const older = claim.older;
    const newer = claim.newer;
    if (older) older.newer = newer;
    else this.oldest = newer;
    if (newer) newer.older = older;
    else this.newest = older;
    for (let on = claim.leaf; on; on = on!.parent) on.claims--;
    this.branches.release(claim.leaf!);
    if (this.victim === claim) this.victim = null;
    this.spare.push(claim);
    if (this.config.reportsClaims) onClaimEnd(claim.id);
  }
}
