const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const FOUR_QUOTES = 0x22222222;
const FOUR_BACKSLASHES = 0x5c5c5c5c;
const LOW_BITS = 0x7f7f7f7f;
/** A native search pays only over some distance. */
const NEAR_BYTES = 16;

/** The offset of the quote that ends the JSON string whose text begins at `start`, or -1. */
export function closingQuote(bytes: Buffer, view: DataView, start: number): number {
  const near = scan(bytes, start, start + NEAR_BYTES);
  if (near >= 0) return near;
  const first = bytes.indexOf(QUOTE, start + NEAR_BYTES);
  if (first < 0 || !isEscaped(bytes, first)) return first;
  // Source code has too many quotes to stop at each, so go on four bytes at a time. A quote after
  // exactly one backslash is escaped; any other deserves a closer look.
  let at = first + 1;
  for (; at + 4 <= bytes.length; at += 4) {
    const quotes = zeroBytes(view.getInt32(at, true) ^ FOUR_QUOTES);
    const oneBack = zeroBytes(view.getInt32(at - 1, true) ^ FOUR_BACKSLASHES);
    const twoBack = zeroBytes(view.getInt32(at - 2, true) ^ FOUR_BACKSLASHES);
    if ((quotes & (~oneBack | twoBack)) === 0) continue;
    const found = scan(bytes, at, at + 4);
    if (found >= 0) return found;
  }
  return scan(bytes, at, bytes.length);
}

function scan(bytes: Buffer, from: number, to: number): number {
  const end = Math.min(to, bytes.length);
  for (let at = from; at < end; at++) if (bytes[at] === QUOTE && !isEscaped(bytes, at)) return at;
  return -1;
}

function isEscaped(bytes: Buffer, at: number): boolean {
  let backslashes = 0;
  while (bytes[at - backslashes - 1] === BACKSLASH) backslashes++;
  return backslashes % 2 === 1;
}

/** The top bit of each byte of `word` that is zero. */
function zeroBytes(word: number): number {
  return ~(((word & LOW_BITS) + LOW_BITS) | word | LOW_BITS);
}
