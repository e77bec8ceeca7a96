import { type Bench, type Subject, simulator } from './assess.js';
import { isMet, LoadTests } from './load-tests.js';
import type { Candidate, Fleet, LoadPoint } from './result.js';

export const MOST_REPLICAS = 1024;

const FLEET_SEEDS = 3;

/** From one replica's capacity alone; null if that is none, or the fleet would be too large. */
export function estimateFleet(
  candidate: Candidate,
  sessions: number,
  spares: number,
): Fleet | null {
  const needed = Math.ceil(sessions / candidate.maxSessionsLow);
  return needed + spares <= MOST_REPLICAS ? fleetOf(candidate, needed + spares, spares) : null;
}

/**
 * Simulates whole fleets behind their router, starting from the estimate, to find the fewest replicas
 * that meet the objectives under every seed, both with the spares and without.
 */
export async function confirmFleet(
  bench: Bench,
  subject: Subject,
  candidate: Candidate,
  estimate: Fleet,
  sessions: number,
): Promise<Fleet | null> {
  const { spares } = estimate;
  const test = fleetTester(bench, subject, sessions);
  const most = Math.min(MOST_REPLICAS - spares, Math.max(sessions, 4 * estimate.replicas));
  const serves = async (replicas: number): Promise<boolean> => isMet(await test(replicas));
  const fewest = await fewestThat(serves, estimate.replicas - spares, most);
  for (let needed = fewest; needed <= most; needed++) {
    const replicas = needed + spares;
    const [whole, oneLost] = await Promise.all([
      test(replicas),
      replicas > 1 ? test(replicas - 1) : null,
    ]);
    const survives = spares === 0 || (oneLost && isMet(oneLost) && (await serves(needed)));
    if (isMet(whole) && survives)
      return { ...fleetOf(candidate, replicas, spares), whole, oneLost };
  }
  return null;
}

/** Gallops from `start`, then bisects. Returns `most + 1` if even that many fail. */
export async function fewestThat(
  serves: (replicas: number) => Promise<boolean>,
  start: number,
  most: number,
): Promise<number> {
  let failed = 0;
  let served = most + 1;
  let next = start;
  for (let step = Math.ceil(start / 10); served - failed > 1; step *= 2) {
    if (await serves(next)) served = next;
    else failed = next;
    if (failed === 0) next = Math.max(1, served - step);
    else if (served > most) next = Math.min(most, failed + step);
    else next = Math.floor((failed + served) / 2);
  }
  return served;
}

function fleetTester(
  bench: Bench,
  { settings, deployment }: Subject,
  sessions: number,
): (replicas: number) => Promise<LoadPoint> {
  const seeds = bench.seeds.slice(0, FLEET_SEEDS);
  const points = new Map<number, Promise<LoadPoint>>();
  return (replicas) => {
    const fleet = { settings: { ...settings, replicas }, deployment: { ...deployment, replicas } };
    const point =
      points.get(replicas) ??
      new LoadTests(simulator(bench, fleet), bench.objectives, seeds, bench.draw).point(sessions);
    points.set(replicas, point);
    return point;
  };
}

function fleetOf(candidate: Candidate, replicas: number, spares: number): Fleet {
  return {
    replicas,
    spares,
    gpus: replicas * candidate.deployment.tp,
    dollarsPerHour: replicas * candidate.dollarsPerReplicaHour,
    whole: null,
    oneLost: null,
  };
}
