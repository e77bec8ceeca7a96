import { summarize } from '../../base/distribution.js';
import type { Bin, Spread } from './summary.js';

const BINS_PER_DECADE = 4;

/** Values under a thousandth share the first bin, which starts at 0. */
const LOWEST_BIN = -3 * BINS_PER_DECADE - 1;

/** Reorders `values`, which must not be negative. */
export function spreadOf(values: Float64Array): Spread {
  return { count: values.length, ...summarize(values), histogram: histogramOf(values) };
}

function histogramOf(values: Float64Array): Bin[] {
  const counts = new Map<number, number>();
  for (const value of values) {
    const bin = Math.max(LOWEST_BIN, Math.floor(Math.log10(value) * BINS_PER_DECADE));
    counts.set(bin, (counts.get(bin) ?? 0) + 1);
  }
  const nearZero = counts.get(LOWEST_BIN);
  counts.delete(LOWEST_BIN);
  const used = counts.size > 0 ? [...counts.keys()] : [LOWEST_BIN + 1];
  const lowest = Math.min(...used);
  const bins: Bin[] = nearZero ? [{ from: 0, to: edgeOf(lowest), count: nearZero }] : [];
  for (let bin = lowest; counts.size > 0 && bin <= Math.max(...used); bin++) {
    bins.push({ from: edgeOf(bin), to: edgeOf(bin + 1), count: counts.get(bin) ?? 0 });
  }
  return bins;
}

function edgeOf(bin: number): number {
  return Number((10 ** (bin / BINS_PER_DECADE)).toPrecision(12));
}
