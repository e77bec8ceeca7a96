import { formatPercent } from '../../base/text.js';

/** 0.031 → "+3.1%". */
export function formatError(fraction: number): string {
  return `${fraction < 0 ? '' : '+'}${formatPercent(fraction)}`;
}

/** Coefficients reach from milliseconds down to picoseconds. */
export function formatCoefficient(seconds: number): string {
  const step = Math.max(0, Math.min(4, Math.ceil(-Math.log10(seconds) / 3)));
  const unit = ['s', 'ms', 'µs', 'ns', 'ps'][step];
  return `${Number((seconds * 1000 ** step).toPrecision(3))} ${unit}`;
}
