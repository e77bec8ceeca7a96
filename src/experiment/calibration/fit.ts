import type { Deployment } from '../../hardware/deployment.js';
import { type Cell, cellsOf, type Metric, measured, simulated } from './cells.js';
import {
  type CoefficientName,
  coefficientValues,
  type Factors,
  scaleCost,
} from './coefficients.js';
import { jacobian, minimize, type Residuals, soften, standardErrors } from './least-squares.js';
import { replay } from './replay.js';
import type { TimedRun } from './timed-run.js';

export interface Fit {
  readonly factors: Factors;
  /**
   * How far the logarithm of each factor could move, with the others following, before the timings
   * changed by as much as the fit misses them.
   */
  readonly slack: Factors;
  /** The time of a request outside the engine. */
  readonly outsideSeconds: number;
}

/** Time to first token is by far the noisiest, since it includes queueing. */
const WEIGHTS: Record<Metric, number> = { ttft: 0.4, tpot: 1, latency: 1 };

/** However well they fit, simulated timings are not trusted to be closer than this to real ones. */
const SMALLEST_MISFIT = 0.005;

/** Where the timings cannot tell, a factor stays near 1: being off by e costs this much misfit. */
const PULL = 0.004;

const USUAL_OUTSIDE_SECONDS = 0.01;
const LARGEST_LOG = Math.log(100);

/** Coarse slopes first, to step over the jumps that the scheduler's decisions cause. */
const STAGES = [0.2, 0.05];

/** Wide, so that those jumps are not mistaken for information. */
const SLACK_STEP = 0.35;

/** Without a bound on the others, a tiny coefficient could be said to stand in for a large one. */
const PLAUSIBLE_LOG = 2;

/** Finds the factors on the deployment's step cost under which the engine best repeats the runs. */
export function fitFactors(runs: readonly TimedRun[], deployment: Deployment): Fit {
  const values = coefficientValues(deployment.stepCost);
  const names = (Object.keys(values) as CoefficientName[]).filter((name) => values[name] > 0);
  const cells = cellsOf(runs);
  const grow = (log: number): number =>
    Math.exp(Math.max(-LARGEST_LOG, Math.min(LARGEST_LOG, log)));
  const named = (list: readonly number[]): Factors =>
    Object.fromEntries(names.map((name, i) => [name, list[i]]));
  const outsideOf = (logs: readonly number[]): number =>
    USUAL_OUTSIDE_SECONDS * grow(logs[names.length]);

  // Scaled so that their sum of squares is a mean: errors of a model do not average away.
  const misfits: Residuals = (logs) => {
    const stepCost = scaleCost(deployment.stepCost, named(logs.map(grow)));
    const errors = cellErrors(runs, cells, { ...deployment, stepCost }, outsideOf(logs));
    return errors.map((error) => error / Math.sqrt(cells.length));
  };
  const pulled: Residuals = (logs) => [...misfits(logs), ...logs.map((log) => log * PULL)];

  let best = [...names.map(() => 0), 0];
  for (const step of STAGES)
    best = minimize(pulled, best, { step, iterations: 12, tolerance: 0.005 });
  const slack = slackAt(best, misfits);
  return { factors: named(best.map(grow)), slack: named(slack), outsideSeconds: outsideOf(best) };
}

function slackAt(logs: readonly number[], misfits: Residuals): number[] {
  const misfit = Math.max(SMALLEST_MISFIT, Math.hypot(...misfits(logs)));
  const bounded: Residuals = (trial) => [
    ...misfits(trial).map((error) => error / misfit),
    ...trial.map((log) => log / PLAUSIBLE_LOG),
  ];
  return standardErrors(jacobian(bounded, logs, SLACK_STEP));
}

function cellErrors(
  runs: readonly TimedRun[],
  cells: readonly Cell[],
  deployment: Deployment,
  outside: number,
): number[] {
  const replays = runs.map((run) => replay(run, deployment));
  return cells.map(({ run, metric, requests }) => {
    let sum = 0;
    for (const r of requests) {
      const time = simulated(metric, runs[run], replays[run], r, outside);
      sum += Math.log(time / measured(metric, runs[run].requests[r]));
    }
    return soften((WEIGHTS[metric] * sum) / requests.length, 0.1);
  });
}
