/**
 * Forks, in the order a reader meets them, form chains as long as the session, and a replay pays
 * for every branch on a request's path. So readers draft their forks here. Committing lets the side
 * with the most requests continue at each fork, which keeps every path to a logarithmic number of
 * branches, and changes nothing about which tokens two requests share.
 */
import type { TraceBuilder } from './builder.js';

/** The draft branch that stands for the system prefix, or for nothing where there is none. */
export const BASE = 0;

interface Draft {
  readonly parent: number;
  readonly start: number;
  readonly children: number[];
  readonly requests: number[];
  /** The requests on this branch and below it. */
  weight: number;
}

export class ContentTree {
  private readonly drafts: Draft[] = [
    { parent: -1, start: -1, children: [], requests: [], weight: 0 },
  ];
  private readonly ends: number[] = [];

  /** As `TraceBuilder.fork`. `fork(BASE, 0)` shares nothing. */
  fork(branch: number, keptTokens: number): number {
    const { drafts } = this;
    const parent = this.ownerBefore(branch, keptTokens);
    drafts[parent].children.push(drafts.length);
    return drafts.push({ parent, start: keptTokens, children: [], requests: [], weight: 0 }) - 1;
  }

  /** Adds a request whose prompt and output are the first `tokens` of `branch`'s path. */
  place(branch: number, tokens: number): void {
    this.drafts[this.ownerBefore(branch, tokens)].requests.push(this.ends.length);
    this.ends.push(tokens);
  }

  /** Returns each request's branch, in order of placing. `base` is what `BASE` stands for, or -1. */
  commit(builder: TraceBuilder, base: number): number[] {
    const { drafts } = this;
    for (let d = drafts.length - 1; d > BASE; d--) {
      drafts[d].weight += drafts[d].requests.length;
      drafts[drafts[d].parent].weight += drafts[d].weight;
    }
    const branches = new Array<number>(this.ends.length).fill(base);
    const queue = this.childrenOf(drafts[BASE]).map((draft) => ({
      draft,
      branch: builder.fork(base, draft.start),
    }));
    for (const { draft, branch } of queue) {
      this.follow(builder, draft, branch, branches, (child, its) => {
        queue.push({ draft: child, branch: its });
      });
    }
    return branches;
  }

  /** Walks one draft from `first`, the branch on which it starts. */
  private follow(
    builder: TraceBuilder,
    draft: Draft,
    first: number,
    branches: number[],
    onChild: (child: Draft, branch: number) => void,
  ): void {
    const { ends } = this;
    const requests = draft.requests.sort((a, b) => ends[a] - ends[b]);
    const children = this.childrenOf(draft);
    let branch = first;
    let weightAhead = draft.weight;
    let r = 0;
    for (let c = 0; c < children.length; ) {
      const heaviest = children[c];
      const { start } = heaviest;
      for (; r < requests.length && ends[requests[r]] <= start; r++, weightAhead--) {
        branches[requests[r]] = branch;
      }
      weightAhead -= heaviest.weight;
      for (c++; c < children.length && children[c].start === start; c++) {
        weightAhead -= children[c].weight;
        onChild(children[c], builder.fork(branch, start));
      }
      if (heaviest.weight <= weightAhead) {
        onChild(heaviest, builder.fork(branch, start));
      } else {
        onChild(heaviest, branch);
        if (weightAhead > 0) branch = builder.fork(branch, start);
      }
    }
    for (; r < requests.length; r++) branches[requests[r]] = branch;
  }

  /** Those that hold requests: by start, and at one start the heaviest first. */
  private childrenOf(draft: Draft): Draft[] {
    return draft.children
      .map((child) => this.drafts[child])
      .filter(({ weight }) => weight > 0)
      .sort((a, b) => a.start - b.start || b.weight - a.weight);
  }

  /** The branch that holds the token before `position` on `branch`'s path. */
  private ownerBefore(branch: number, position: number): number {
    let owner = branch;
    while (this.drafts[owner].start >= position) owner = this.drafts[owner].parent;
    return owner;
  }
}
