import type { Estimate } from './findings.js';

/** Student's t at 97.5%, for 1 to 10 degrees of freedom. */
const T_975 = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228];

function studentT(freedom: number): number {
  // Past the table, the Cornish-Fisher expansion is right to three figures.
  return T_975[freedom - 1] ?? 1.96 + 2.372 / freedom + 2.823 / freedom ** 2;
}

/** For quantities that cannot be negative, nor above `ceiling`. */
export function estimate(values: readonly number[], ceiling = Number.POSITIVE_INFINITY): Estimate {
  return interval(values, 1 / values.length, ceiling);
}

/** Where one more value would fall, 19 times in 20: wider than the interval of the mean. */
export function prediction(values: readonly number[]): Estimate {
  return interval(values, 1 + 1 / values.length, Number.POSITIVE_INFINITY);
}

function interval(values: readonly number[], varianceShare: number, ceiling: number): Estimate {
  const mean = values.reduce((sum, value) => sum + value, 0) / values.length;
  const freedom = values.length - 1;
  const squares = values.reduce((sum, value) => sum + (value - mean) ** 2, 0);
  const margin = freedom && studentT(freedom) * Math.sqrt((squares / freedom) * varianceShare);
  return { mean, low: Math.max(0, mean - margin), high: Math.min(ceiling, mean + margin) };
}
