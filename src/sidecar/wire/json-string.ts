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
  // Source code has too many quotes for a native search of each, so go on eight bytes at a time.
  let at = first + 1;
  for (; at + 8 <= bytes.length; at += 8) {
    const low = zeroBytes(view.getInt32(at, true) ^ FOUR_QUOTES);
    const high = zeroBytes(view.getInt32(at + 4, true) ^ FOUR_QUOTES);
    if ((low | high) === 0) continue;
    if (((low & ~escapedBytes(view, at)) | (high & ~escapedBytes(view, at + 4))) === 0) continue;
    const found = scan(bytes, at, at + 8);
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

/** The top bit of each of the four bytes from `at` that follows exactly one backslash. */
function escapedBytes(view: DataView, at: number): number {
  const oneBack = zeroBytes(view.getInt32(at - 1, true) ^ FOUR_BACKSLASHES);
  return oneBack & ~zeroBytes(view.getInt32(at - 2, true) ^ FOUR_BACKSLASHES);
}

/** The top bit of each byte of `word` that is zero. */
function zeroBytes(word: number): number {
  return ~(((word & LOW_BITS) + LOW_BITS) | word | LOW_BITS);
}
