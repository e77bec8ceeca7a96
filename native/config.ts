/** `src/engine/contract.ts` says what each setting means. */
export class Config {
  blockSize: i32 = 0;
  usableBlocks: i32 = 0;
  watermarkBlocks: i32 = 0;
  tokenBudget: i32 = 0;
  maxChunk: i32 = 0;
  maxRunning: i32 = 0;
  reserveFullSequence: bool = false;
  reuseUnhashedFirst: bool = false;
  ordersByKey: bool = false;
  preemptsByKey: bool = false;
  reportsClaims: bool = false;
  leaps: bool = false;
  hostBlocks: i32 = 0;
  hostLoadPsPerBlock: i64 = 0;
  hostStoresOutput: bool = false;

  /** The blocks that `tokens` occupy, the partly filled last one included. */
  @inline
  blocksFor(tokens: i32): i32 {
    return this.fullBlocksIn(tokens + this.blockSize - 1);
  }

  @inline
  fullBlocksIn(tokens: i32): i32 {
    const size = this.blockSize;
    // Dividing is slow, and nearly every block size is a power of two.
    return popcnt(size) === 1 ? tokens >> ctz(size) : tokens / size;
  }
}
