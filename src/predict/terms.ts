/** Turns a call's arguments into hashes of words and of pairs of words. No word is ever stored. */
import type { ToolCall } from './contract.js';

/** Text beyond this is not read, which bounds the time and the memory that one call can take. */
const MAX_TEXT_LENGTH = 256;
export const MAX_TERMS = MAX_TEXT_LENGTH;

const FNV_START = 0x811c9dc5 | 0;
const FNV_PRIME = 0x01000193;

/** The arguments of every call to `tool`. */
export function argumentsOf(calls: readonly ToolCall[], tool: string): string {
  let text = '';
  for (let i = 0; i < calls.length && text.length < MAX_TEXT_LENGTH; i++) {
    if (calls[i].name === tool) text = text === '' ? calls[i].args : `${text} ${calls[i].args}`;
  }
  return text.slice(0, MAX_TEXT_LENGTH);
}

export function hashText(text: string): number {
  let hash = FNV_START;
  const length = Math.min(text.length, MAX_TEXT_LENGTH);
  for (let i = 0; i < length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), FNV_PRIME);
  return hash;
}

/** One of 2^bits slots, by Fibonacci hashing. */
export function slotOf(hash: number, bits: number): number {
  return Math.imul(hash, 0x9e3779b1) >>> (32 - bits);
}

/**
 * Fills `terms`, of `MAX_TERMS` places, in reading order, and returns how many there are. A word is
 * a run of letters and digits; in ASCII, letter case plays no part.
 */
export function readTerms(text: string, terms: Int32Array): number {
  const length = Math.min(text.length, MAX_TEXT_LENGTH);
  let count = 0;
  let word = FNV_START;
  let previous = 0;
  for (let i = 0; i <= length; i++) {
    const code = i < length ? text.charCodeAt(i) : 0;
    const lower = code | 0x20;
    if ((lower >= 97 && lower <= 122) || (code >= 48 && code <= 57) || code > 127) {
      word = Math.imul(word ^ (code > 127 ? code : lower), FNV_PRIME);
    } else if (word !== FNV_START) {
      if (count > 0) terms[count++] = (Math.imul(previous, 31) + word) | 0;
      terms[count++] = word;
      previous = word;
      word = FNV_START;
    }
  }
  return count;
}
