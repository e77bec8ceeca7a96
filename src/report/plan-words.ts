/** What the terminal and the page both say of a plan. */
import { formatCount } from '../base/text.js';
import type { Candidate, Fleet, LoadPoint } from '../experiment/plan/result.js';

/** "31 (+48%)": the cliff, and its distance from the load that is planned for. */
export function describeCliff({ cliff, curve, maxSessionsLow }: Candidate): string {
  if (maxSessionsLow === 0) return '–';
  if (cliff === null) return `over ${formatCount(curve[curve.length - 1].sessions)}`;
  return `${formatCount(cliff)} (${signed((cliff / maxSessionsLow - 1) * 100, 0)}%)`;
}

/** For the whole fleet, and with one replica lost. */
export function fleetVerdicts({ whole, oneLost }: Fleet): string[] {
  const verdict = (point: LoadPoint): string =>
    point.seedsMet === point.seeds ? 'meets' : 'misses';
  return [whole ? verdict(whole) : 'estimated', oneLost ? verdict(oneLost) : '–'];
}

export function signed(value: number, digits: number): string {
  const size = Math.abs(value).toFixed(digits);
  return `${value < 0 && Number(size) > 0 ? '−' : '+'}${size}`;
}
