import { cliffIndex } from '../measurement.js';
import { crossingOf, MOST_SESSIONS, nextLoad } from './crossing.js';
import { type LoadTests, meanStrains } from './load-tests.js';

/** The survey places the limit and the cliff to within this ratio. */
const RESOLUTION = 1.3;

/**
 * Draws the whole curve with short runs, from one session to well past the limit, and returns a first
 * guess at the limit.
 */
export async function survey(tests: LoadTests): Promise<number> {
  const strains = (): Map<number, number> =>
    new Map(
      tests
        .points()
        .map((point) => [point.sessions, Math.max(...meanStrains(tests.objectives, point))]),
    );
  for (let load = 1; load <= MOST_SESSIONS; load *= 2) {
    await tests.point(load);
    if (load >= 2 * crossingOf(strains())) break;
  }
  await narrow(tests, strains);
  await narrow(tests, () => {
    const points = tests.points();
    const cliff = cliffIndex(points);
    return new Map(cliff < 0 ? [] : points.map(({ sessions }, i) => [sessions, i < cliff ? 0 : 2]));
  });
  return crossingOf(strains());
}

async function narrow(tests: LoadTests, strains: () => Map<number, number>): Promise<void> {
  while (strains().size > 0) {
    const load = nextLoad(strains(), RESOLUTION);
    if (load === undefined) return;
    await tests.point(load);
  }
}
