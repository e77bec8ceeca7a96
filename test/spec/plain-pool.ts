// The specification of the block pool: one object for each block, and no cleverness.

import type { EngineConfig, EngineListener } from '../../src/engine/contract.js';

export interface Block {
  holders: number;
  hash?: string;
  /** Its index in the sequence that it was hashed for. */
  depth: number;
  claim?: Claim;
}

/** The blocks that one release left idle, in the order in which they will be evicted. */
export interface Claim {
  id: number;
  blocks: Block[];
  /** The hashes of the whole table that was released. */
  path: string[];
  key: number;
  pinned: boolean;
}

function outlasts(one: Claim, other: Claim) {
  return one.pinned === other.pinned ? one.key < other.key : one.pinned;
}

export class PlainPool {
  emptyBlocks: number;
  evictedBlocks = 0;
  /** In order of release. After the empty blocks, they are vLLM's free queue. */
  claims: Claim[] = [];
  private idleBlocks = 0;
  private claimsMade = 0;
  /** The blocks that carry each hash, in order of registration. */
  private index = new Map<string, Block[]>();

  constructor(
    private config: EngineConfig,
    private listener: EngineListener,
  ) {
    this.emptyBlocks = config.gpuBlocks - 1;
  }

  get freeBlocks() {
    return this.emptyBlocks + this.idleBlocks;
  }

  get pinnedBlocks() {
    return this.claims.reduce((sum, claim) => sum + (claim.pinned ? claim.blocks.length : 0), 0);
  }

  claim(id: number) {
    return this.claims.find((claim) => claim.id === id) as Claim;
  }

  /** The earliest copy of each hash, up to the first that is missing. */
  lookUp(hashes: string[], limit: number) {
    const hits: Block[] = [];
    while (hits.length < limit) {
      const block = this.index.get(hashes[hits.length])?.[0];
      if (!block) break;
      hits.push(block);
    }
    return hits;
  }

  hold(hits: Block[]) {
    const claims = new Set(hits.flatMap((block) => block.claim ?? []));
    for (const block of hits) {
      if (block.holders++ === 0) this.idleBlocks--;
      block.claim = undefined;
    }
    for (const claim of claims) {
      claim.blocks = claim.blocks.filter((block) => block.holders === 0);
      this.closeIfEmpty(claim);
    }
  }

  take(): Block {
    if (this.emptyBlocks > 0) this.emptyBlocks--;
    else while (!this.evictOrHandOver());
    return { holders: 1, depth: Number.POSITIVE_INFINITY };
  }

  register(block: Block, hash: string, depth: number) {
    block.hash = hash;
    block.depth = depth;
    this.index.set(hash, [...(this.index.get(hash) ?? []), block]);
  }

  /** Returns the id of the claim on the blocks that went idle, or -1. */
  release(table: Block[]) {
    const path = table.flatMap((block) => block.hash ?? []);
    const claim: Claim = { id: this.claimsMade, blocks: [], path, key: 0, pinned: false };
    for (const block of table.toReversed()) {
      if (--block.holders > 0) continue;
      if (!block.hash && this.config.rules.reuseUnhashedFirst) this.emptyBlocks++;
      else {
        block.claim = claim;
        claim.blocks.push(block);
        this.idleBlocks++;
      }
    }
    if (claim.blocks.length === 0) return -1;
    this.claims.push(claim);
    return this.claimsMade++;
  }

  /** Evicts the worst claim's first block. False if a better-placed sharer took it over instead. */
  private evictOrHandOver() {
    const worst = this.claims.reduce((one, other) => (outlasts(one, other) ? other : one));
    const block = worst.blocks.shift() as Block;
    const sharer = this.bestSharer(worst, block);
    if (sharer) {
      block.claim = sharer;
      const deeper = sharer.blocks.filter((other) => other.depth > block.depth).length;
      sharer.blocks.splice(deeper, 0, block);
    } else {
      this.idleBlocks--;
      if (block.hash) this.unregister(block, block.hash, worst);
    }
    this.closeIfEmpty(worst);
    return !sharer;
  }

  private bestSharer(owner: Claim, { hash, depth }: Block) {
    let best: Claim | undefined;
    for (const claim of this.claims) {
      if (!hash || !outlasts(claim, owner) || claim.path[depth] !== hash) continue;
      if (claim.blocks.some((own) => own.depth === depth)) continue;
      if (!best || !outlasts(best, claim)) best = claim;
    }
    return best;
  }

  private unregister(block: Block, hash: string, claim: Claim) {
    const others = (this.index.get(hash) as Block[]).filter((copy) => copy !== block);
    if (others.length > 0) this.index.set(hash, others);
    else this.index.delete(hash);
    this.evictedBlocks++;
    if (this.config.reportsClaims) this.listener.onEvict(claim.id, 1);
  }

  private closeIfEmpty(claim: Claim) {
    if (claim.blocks.length > 0) return;
    this.claims.splice(this.claims.indexOf(claim), 1);
    if (this.config.reportsClaims) this.listener.onClaimEnd(claim.id);
  }
}
