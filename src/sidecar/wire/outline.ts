import { mix32 } from '../../base/random.js';
import type { Part } from './digest.js';

/**
 * A prompt without its text. Mark i stands for everything up to the end of part i, so two prompts
 * agree as far as their marks do. Part 0 is the model and the tools, part 1 the system prompt where
 * the API keeps it apart, and the rest are messages, or equal pieces of a plain prompt.
 */
export interface Outline {
  readonly hashes: readonly number[];
  readonly sizes: readonly number[];
  /** The last mark that a continuation repeats: a plain prompt's last piece is not yet whole. */
  readonly lastWhole: number;
  /** Whether sizes count tokens, and not bytes. */
  readonly isExact: boolean;
}

export const FIRST_TURN = 2;

export function outlineOf(parts: readonly Part[], lastWhole: number, isExact: boolean): Outline {
  const hashes: number[] = [];
  const sizes: number[] = [];
  let high = 0;
  let low = 0;
  let size = 0;
  for (const part of parts) {
    high = mix32(high + part.high + 1);
    low = mix32((low ^ part.low) + high);
    size += part.size;
    hashes.push((high >>> 12) * 2 ** 32 + low);
    sizes.push(size);
  }
  return { hashes, sizes, lastWhole, isExact };
}

export function sizeOf({ sizes }: Outline): number {
  return sizes[sizes.length - 1];
}

const SAMPLED_MARKS = 12;

/** What is kept of a prompt to compare the next one with: a few of its marks. */
export class Fingerprint {
  readonly size: number;
  readonly lastWhole: number;
  private readonly wholeHash: number;
  private readonly marks: number[];
  private readonly hashes: number[];

  constructor(outline: Outline) {
    const { hashes, lastWhole } = outline;
    const spread = Array.from({ length: SAMPLED_MARKS }, (_, i) =>
      Math.floor((i * lastWhole) / SAMPLED_MARKS),
    );
    this.marks = [...new Set([...spread, lastWhole - 1, lastWhole])];
    this.hashes = this.marks.map((mark) => hashes[mark]);
    this.size = sizeOf(outline);
    this.lastWhole = lastWhole;
    this.wholeHash = hashes[hashes.length - 1];
  }

  isSameAs({ hashes }: Outline): boolean {
    return hashes[hashes.length - 1] === this.wholeHash;
  }

  hasSameTools({ hashes }: Outline): boolean {
    return hashes[0] === this.hashes[0];
  }

  /** How much of this prompt `next` is known to begin with. */
  sharedSize(next: Outline): number {
    let matched = 0;
    const { marks, hashes } = this;
    while (matched < marks.length && next.hashes[marks[matched]] === hashes[matched]) matched++;
    if (matched === marks.length) return Math.min(this.size, sizeOf(next));
    return matched === 0 ? 0 : next.sizes[marks[matched - 1]];
  }
}
