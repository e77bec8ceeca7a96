/** The specification of the host tier: an LRU of block hashes, oldest first. */
export class PlainHost {
  storedBlocks = 0;
  private hashes = new Set<string>();

  constructor(private capacity: number) {}

  has(hash: string) {
    return this.hashes.has(hash);
  }

  /** Touches a prefix, tail first, and copies the blocks that are missing. */
  refresh(prefix: string[]) {
    for (const hash of prefix.toReversed()) {
      if (!this.hashes.delete(hash)) this.storedBlocks++;
      this.hashes.add(hash);
    }
    for (const hash of this.hashes) {
      if (this.hashes.size <= this.capacity) break;
      this.hashes.delete(hash);
    }
  }
}
