import type { Candidate, Plan } from '../../../experiment/plan/result.js';
import { type Key, keysFor } from '../../page/palette.js';
import { markBound } from '../provenance.js';

export interface Entry extends Candidate {
  readonly key: Key;
}

/** The candidates as a page shows them. */
export interface Entries {
  /** The recommendation, or the nearest miss. */
  readonly chosen: Entry;
  /** In the order given. Where there are too many, the chosen one and the cheapest. */
  readonly listed: readonly Entry[];
  readonly charted: readonly Entry[];
}

const MOST_LISTED = 100;
const MOST_CHARTED = 8;

export function entriesOf({ candidates, recommended, nearestMiss }: Plan): Entries {
  const keys = keysFor(
    candidates.map(({ label, policy, runsOn }) => ({ policy, label: markBound(label, runsOn) })),
  );
  const all = candidates.map((candidate, i) => ({ ...candidate, key: keys[i] }));
  const chosen = all[recommended ?? nearestMiss ?? 0];
  const cost = (entry: Entry): number =>
    entry === chosen ? -1 : (entry.dollarsPerSessionHour ?? Number.MAX_VALUE);
  const ranked = all.toSorted((a, b) => cost(a) - cost(b));
  const first = (count: number): Entry[] => all.filter((entry) => ranked.indexOf(entry) < count);
  return { chosen, listed: first(MOST_LISTED), charted: first(MOST_CHARTED) };
}
