/**
 * Intervals for one run, by the bootstrap. Requests of one session are alike, so whole root sessions
 * are drawn again, and the same draws serve every policy, which lets their ratios be compared.
 */
import { quantile } from '../../../base/distribution.js';
import { Random } from '../../../base/random.js';
import type { RequestRows } from '../../../sim/result.js';

export const RESAMPLES = 400;
export const FEWEST_SESSIONS = 10;
/** More sessions than this are drawn in groups, which changes the cost and not the spread. */
const MOST_GROUPS = 2000;

/** A figure of a row; NaN leaves the row out. */
export type RowValue = (rows: RequestRows, row: number) => number;

export class Resamples {
  private readonly groupOf = new Map<number, number>();
  /** For each resample, how often each group was drawn. None if there are too few sessions. */
  private readonly weights: Int32Array[] = [];
  private readonly groups: number;

  constructor(runs: readonly RequestRows[]) {
    for (const { count, measured, rootSession } of runs) {
      for (let r = 0; r < count; r++) {
        if (!measured[r] || this.groupOf.has(rootSession[r])) continue;
        this.groupOf.set(rootSession[r], this.groupOf.size % MOST_GROUPS);
      }
    }
    this.groups = Math.min(MOST_GROUPS, this.groupOf.size);
    const random = new Random(1);
    while (this.groups >= FEWEST_SESSIONS && this.weights.length < RESAMPLES) {
      const weights = new Int32Array(this.groups);
      for (let draw = 0; draw < this.groups; draw++) weights[random.below(this.groups)]++;
      this.weights.push(weights);
    }
  }

  get sessions(): number {
    return this.groupOf.size;
  }

  /** The sum of `top` over the sum of `bottom`, in each resample. */
  ratio(rows: RequestRows, top: RowValue, bottom: RowValue = () => 1): number[] {
    const [tops, bottoms] = [top, bottom].map((value) => {
      const { values, groups } = this.measure(rows, value);
      const sums = new Float64Array(this.groups);
      for (let i = 0; i < values.length; i++) sums[groups[i]] += values[i];
      return sums;
    });
    return this.weights.map((weights) => weighted(weights, tops) / weighted(weights, bottoms));
  }

  /** For each of `shares`, that quantile in each resample. Time grows with the tail's length. */
  quantiles(rows: RequestRows, value: RowValue, shares: readonly number[]): number[][] {
    const { values, groups } = this.measure(rows, value);
    const order = groups.map((_, i) => i).sort((a, b) => values[b] - values[a]);
    const ranked = order.map((i) => groups[i]);
    const counts = new Float64Array(this.groups);
    for (const group of groups) counts[group]++;
    return shares.map((share) =>
      this.weights.map((weights) => {
        const total = weighted(weights, counts);
        let left = total - Math.min(total - 1, Math.floor(share * total));
        let rank = -1;
        while (total > 0 && left > 0) left -= weights[ranked[++rank]];
        return rank < 0 ? Number.NaN : values[order[rank]];
      }),
    );
  }

  private measure(
    rows: RequestRows,
    value: RowValue,
  ): { values: Float64Array; groups: Int32Array } {
    const values = new Float64Array(rows.count);
    const groups = new Int32Array(rows.count);
    let count = 0;
    for (let r = 0; r < rows.count; r++) {
      values[count] = rows.measured[r] ? value(rows, r) : Number.NaN;
      if (!Number.isNaN(values[count]))
        groups[count++] = this.groupOf.get(rows.rootSession[r]) ?? 0;
    }
    return { values: values.subarray(0, count), groups: groups.subarray(0, count) };
  }
}

function weighted(weights: Int32Array, sums: Float64Array): number {
  let total = 0;
  for (let group = 0; group < weights.length; group++) total += weights[group] * sums[group];
  return total;
}

/** The middle 95% of a figure's resamples, if it has any. */
export function intervalOf(
  resampled: readonly number[],
): { low: number; high: number } | undefined {
  const values = Float64Array.from(resampled.filter(Number.isFinite));
  return values.length > 0
    ? { low: quantile(values, 0.025), high: quantile(values, 0.975) }
    : undefined;
}
