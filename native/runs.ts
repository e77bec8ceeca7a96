// A run is a range of cached blocks on one branch that share a fate: the same holders, or the same
// place in the free queue. vLLM lets several blocks carry one hash, so runs may overlap.

import { Branch, BranchIndex } from './content';
import { Claim } from './free-queue';

export class Run {
  branch: Branch | null = null;
  /** Block indices, from `low` up to `high`. */
  low: i32 = 0;
  high: i32 = 0;
  holders: i32 = 0;
  nextInBranch: Run | null = null;
  /** The piece that was last split off its top. Valid only for a holder of both. */
  upperPiece: Run | null = null;
  /** While it has no holder: whose it is, and its neighbours in that claim. */
  claim: Claim | null = null;
  deeper: Run | null = null;
  shallower: Run | null = null;
}

/** The prefix index: every branch's list of runs. */
export class RunIndex {
  /** Set by `firstCopy`: the run that it found stays the first copy up to this block. */
  firstCopyEnd: i32 = 0;
  private spare: Run[] = [];

  constructor(private branches: BranchIndex) {}

  /** The run with the earliest registered copy of a block, which is the one that vLLM hits. */
  firstCopy(branch: Branch, block: i32): Run | null {
    let end = i32.MAX_VALUE;
    for (let run = branch.runs; run; run = run!.nextInBranch) {
      if (run.low > block) end = min(end, run.low);
      else if (run.high > block) {
        this.firstCopyEnd = min(end, run.high);
        return run;
      }
    }
    return null;
  }

  /** Registers new blocks, after every existing copy, with one holder. */
  add(branch: Branch, low: i32, high: i32): Run {
    const run = this.create(branch, low, high, 1);
    let last = branch.runs;
    if (!last) branch.runs = run;
    else {
      while (last.nextInBranch) last = last.nextInBranch!;
      last.nextInBranch = run;
    }
    return run;
  }

  /** Whether blocks added to its top up to `high` would still rank after every existing copy. */
  canGrow(run: Run, high: i32): bool {
    for (let later = run.nextInBranch; later; later = later!.nextInBranch) {
      if (later.low < high && later.high > run.high) return false;
    }
    return true;
  }

  hasDuplicate(run: Run): bool {
    for (let other = run.branch!.runs; other; other = other!.nextInBranch) {
      if (other !== run && other.low < run.high && other.high > run.low) return true;
    }
    return false;
  }

  /** Keeps the blocks below `block` in `run`, and returns the rest as a new run. */
  split(run: Run, block: i32): Run {
    const upper = this.create(run.branch!, block, run.high, run.holders);
    run.high = block;
    upper.nextInBranch = run.nextInBranch;
    run.nextInBranch = upper;
    upper.upperPiece = run.upperPiece;
    run.upperPiece = upper;
    const claim = run.claim;
    if (claim) claim.link(upper, run);
    return upper;
  }

  remove(run: Run): void {
    const branch = run.branch!;
    let before = branch.runs!;
    if (before === run) branch.runs = run.nextInBranch;
    else {
      while (before.nextInBranch !== run) before = before.nextInBranch!;
      before.nextInBranch = run.nextInBranch;
    }
    this.branches.release(branch);
    this.spare.push(run);
  }

  private create(branch: Branch, low: i32, high: i32, holders: i32): Run {
    const run = this.spare.length > 0 ? this.spare.pop() : new Run();
    run.branch = branch;
    run.low = low;
    run.high = high;
    run.holders = holders;
    run.nextInBranch = null;
    run.claim = null;
    branch.users++;
    return run;
  }
}
