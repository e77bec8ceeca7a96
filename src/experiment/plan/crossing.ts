/** No search goes beyond this many sessions on a replica. */
export const MOST_SESSIONS = 16_384;

/** The strain at each load that has been tried. At most 1 meets the objectives. */
export type Strains = ReadonlyMap<number, number>;

/**
 * The load at which strain first passes 1, between the lowest load that missed and the highest one
 * below it. Whatever was met beyond a miss is ignored: thrashing comes and goes near the cliff.
 */
export function crossingOf(strains: Strains): number {
  const { met, missed } = bracketOf(strains);
  if (met === 0 || missed === Number.POSITIVE_INFINITY) return met;
  const [below, above] = [met, missed].map((load) => Math.log(strains.get(load) || 1e-9));
  return met + (missed - met) * Math.min(0.999, below / (below - above));
}

/**
 * The load to try next, or undefined once a load that met and the first that missed are within
 * `ratio` or one session of each other. Steps grow until there is one of each.
 */
export function nextLoad(strains: Strains, ratio: number): number | undefined {
  const { met, missed } = bracketOf(strains);
  if (missed - met <= 1 || missed <= Math.ceil(met * ratio) || met >= MOST_SESSIONS)
    return undefined;
  const step = Math.min(2, ratio ** Math.max(1, 2 * (strains.size - 1)));
  if (missed === Number.POSITIVE_INFINITY) return Math.min(MOST_SESSIONS, Math.ceil(met * step));
  if (met === 0) return Math.max(1, Math.min(missed - 1, Math.ceil(missed / step)));
  return Math.max(met + 1, Math.floor(Math.sqrt(met * missed)));
}

function bracketOf(strains: Strains): { met: number; missed: number } {
  const loads = [...strains.keys()];
  const missed = Math.min(...loads.filter((load) => (strains.get(load) ?? 0) > 1));
  return { met: Math.max(0, ...loads.filter((load) => load < missed)), missed };
}
