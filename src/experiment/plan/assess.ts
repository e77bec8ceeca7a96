import type { Deployment } from '../../hardware/deployment.js';
import type { Objective } from '../findings.js';
import { sampleOf } from '../statistics.js';
import type { Runner, TrialSettings } from '../trial.js';
import { type Capacity, findCapacity, isNarrow } from './capacity.js';
import {
  type DrawSize,
  drawFor,
  isMet,
  LoadTests,
  meanStrains,
  type Simulate,
} from './load-tests.js';
import type { Candidate, Upgrade } from './result.js';
import { survey, surveyBeyond } from './survey.js';
import { bindingResource, upgradesOf } from './upgrades.js';

/** How often the resamples may be doubled to narrow the interval. */
const DOUBLINGS = 3;
const SURVEY_SEEDS = 3;

/** What every candidate of a plan is tested with. */
export interface Bench {
  readonly runner: Runner;
  readonly objectives: readonly Objective[];
  readonly maxRejected: number;
  readonly seeds: readonly number[];
  readonly size: DrawSize;
  readonly isSizeFixed: boolean;
}

export interface Subject {
  readonly settings: TrialSettings;
  readonly deployment: Deployment;
}

export type Assessment = Omit<
  Candidate,
  'label' | 'policy' | 'settings' | 'deployment' | 'fleet' | `dollars${string}`
> & { readonly warnings: readonly string[] };

export function simulator(bench: Bench, { settings, deployment }: Subject): Simulate {
  const { runner, objectives } = bench;
  return (load) => runner.run({ settings: { ...settings, ...load }, deployment, objectives });
}

/** All that a plan says of one replica. */
export async function assess(bench: Bench, subject: Subject): Promise<Assessment> {
  const { objectives, seeds } = bench;
  // Each session once, and alone: what this rejects does not depend on a draw.
  const settings = { ...subject.settings, concurrency: 1 };
  const { result, warnings } = await bench.runner.run({
    ...subject,
    settings,
    objectives,
  });
  const { runsOn, rejectedShare } = result;
  const facts = { runsOn, rejectedShare, warnings };
  if (rejectedShare > bench.maxRejected) return { ...facts, ...NO_CAPACITY };

  const simulate = simulator(bench, subject);
  const few = seeds.slice(0, SURVEY_SEEDS);
  const short = new LoadTests(simulate, objectives, few, shortened(bench.size));
  const { tests, capacity } = await narrowCapacity(bench, simulate, await survey(short), short);
  const [{ curve, cliff }, upgrades] = await Promise.all([
    surveyBeyond(short, tests, capacity),
    capacity.middle > 0 ? tryUpgrades(bench, subject, tests, capacity) : [],
  ]);
  const missed = curve.find((point) => point.sessions > capacity.low && !isMet(point));
  const strains = meanStrains(objectives, missed ?? curve[curve.length - 1]);
  return {
    ...facts,
    maxSessions: capacity.middle,
    maxSessionsLow: capacity.low,
    maxSessionsHigh: capacity.high,
    draw: drawFor(tests.size, capacity.low),
    limitingObjective: strains.indexOf(Math.max(...strains)),
    curve,
    cliff,
    binds: bindingResource(upgrades, capacity.middle),
    upgrades,
  };
}

const NO_CAPACITY = {
  maxSessions: 0,
  maxSessionsLow: 0,
  maxSessionsHigh: 0,
  draw: 0,
  limitingObjective: null,
  curve: [],
  cliff: null,
  binds: null,
  upgrades: [],
};

async function narrowCapacity(
  bench: Bench,
  simulate: Simulate,
  firstGuess: number,
  short: LoadTests,
): Promise<{ tests: LoadTests; capacity: Capacity }> {
  let guess = firstGuess;
  let { size } = bench;
  let leastVariance = 0;
  for (let doublings = 0; ; doublings++) {
    const tests = new LoadTests(simulate, bench.objectives, bench.seeds, size);
    const capacity = await findCapacity(tests, guess, short.points(), leastVariance);
    const isLast = bench.isSizeFixed || doublings === DOUBLINGS;
    if (isLast || isNarrow(capacity)) return { tests, capacity };
    guess = capacity.middle;
    // Twice the draws halve the variance. Believing more would end on seeds that agree by luck.
    leastVariance = sampleOf(capacity.bySeed).variance / 2;
    size = { least: 2 * size.least, perSession: 2 * size.perSession };
  }
}

/** Each upgrade meets the first seed's sessions again, so that the draw cancels out of its gain. */
function tryUpgrades(
  bench: Bench,
  subject: Subject,
  { objectives, seeds, size }: LoadTests,
  { bySeed: [before] }: Capacity,
): Promise<Upgrade[]> {
  return Promise.all(
    upgradesOf(subject.deployment).map(async ({ deployment, ...upgrade }) => {
      const simulate = simulator(bench, { ...subject, deployment });
      const tests = new LoadTests(simulate, objectives, [seeds[0]], size);
      const [after] = await tests.capacities(before * 1.1);
      return { ...upgrade, extraSessions: after - before };
    }),
  );
}

function shortened({ least, perSession }: DrawSize): DrawSize {
  return { least: Math.ceil(least / 6), perSession: perSession / 2 };
}
