/**
 * Every forecast is a table over the same bins of time, two to each doubling, from 1/64 s up to
 * the horizon. They are laid out like floating-point numbers, so that finding one needs no logarithm.
 */
import { FORECAST_HORIZON } from './contract.js';

const TICKS_PER_SECOND = 64;

/** For 0 <= seconds < FORECAST_HORIZON. */
export function binWithin(seconds: number): number {
  const ticks = (seconds * TICKS_PER_SECOND) | 0;
  if (ticks < 2) return ticks;
  const shift = 30 - Math.clz32(ticks);
  return 2 * shift + (ticks >> shift);
}

export const BINS = binWithin(FORECAST_HORIZON - 1) + 1;

/** For any time: `BINS` at the horizon and beyond. */
export function binOf(seconds: number): number {
  return seconds >= FORECAST_HORIZON ? BINS : seconds > 0 ? binWithin(seconds) : 0;
}

/** Bin b lies from `EDGES[b]` up to `EDGES[b + 1]`. */
export const EDGES = Float64Array.from({ length: BINS + 1 }, (_, bin) => {
  const ticks = bin < 2 ? bin : (2 + (bin & 1)) << ((bin >> 1) - 1);
  return Math.min(ticks / TICKS_PER_SECOND, FORECAST_HORIZON);
});
