import { z } from 'zod';
import { quantile } from '../base/distribution.js';
import type { RequestRows } from '../sim/result.js';
import type { Objective } from './findings.js';

const DEFAULT_PERCENTILE = 90;

/**
 * A starved session sends nothing more, so it hardly moves a percentile of requests. Only a bound on
 * the longest wait keeps a policy from passing that way.
 */
const LONGEST_WAIT: Objective = { metric: 'ttft', percentile: 100, seconds: 600 };

const BOUND = /^(?:p(\d+(?:\.\d+)?)\s*[=:]\s*)?(\d*\.?\d+)\s*(ms|s)?$/i;

function readBound(given: string | number): Omit<Objective, 'metric'> | undefined {
  const [, rank = DEFAULT_PERCENTILE, amount, unit] = BOUND.exec(String(given).trim()) ?? [];
  const percentile = Number(rank);
  const seconds = Number(amount) / (unit?.toLowerCase() === 'ms' ? 1000 : 1);
  return seconds > 0 && percentile > 0 && percentile <= 100 ? { percentile, seconds } : undefined;
}

const error = 'must be a percentile and a time, as in p99=30s or p90=50ms';

function bounds(
  defaults: string[],
  description: string,
): z.ZodDefault<z.ZodArray<z.ZodType<string | number, string | number>>> {
  return z
    .array(z.union([z.string(), z.number()], { error }).refine(readBound, { error }))
    .min(1, { error })
    .default(defaults)
    .meta({ group: 'Objectives', placeholder: 'pN=time', description });
}

/**
 * The defaults suit coding agents with contexts near 100,000 tokens: nine requests in ten start
 * within a few seconds, which takes a warm cache, and the rest have time for a cold prefill.
 */
export const objectiveSettings = z.object({
  ttft: bounds(
    ['p90=5s', 'p99=60s'],
    `bounds on the time to the first token; p100 is ${LONGEST_WAIT.seconds} s unless given`,
  ),
  tpot: bounds(['p90=100ms'], 'bounds on the time per output token'),
});

export type ObjectiveSettings = z.output<typeof objectiveSettings>;

export function objectivesOf(settings: ObjectiveSettings): Objective[] {
  const all: Objective[] = (['ttft', 'tpot'] as const).flatMap((metric) =>
    settings[metric]
      .flatMap((text) => readBound(text) ?? [])
      .map((bound) => ({ metric, ...bound })),
  );
  const boundsLongest = all.some(
    ({ metric, percentile }) => metric === 'ttft' && percentile === 100,
  );
  if (!boundsLongest) all.push(LONGEST_WAIT);
  all.sort((a, b) => b.metric.localeCompare(a.metric) || a.percentile - b.percentile);
  return [...new Map(all.map((objective) => [describeObjective(objective), objective])).values()];
}

/** "p90 TTFT". */
export function objectiveName({ metric, percentile }: Objective): string {
  return `${percentile === 100 ? 'longest' : `p${percentile}`} ${metric.toUpperCase()}`;
}

/** "p90 TTFT ≤ 5 s". */
export function describeObjective(objective: Objective): string {
  const { seconds } = objective;
  const time = seconds < 1 ? `${Number((seconds * 1000).toPrecision(9))} ms` : `${seconds} s`;
  return `${objectiveName(objective)} ≤ ${time}`;
}

/**
 * The latency that each objective bounds, over the requests that arrived in steady state, and any
 * that arrived before it and waited through the whole of it.
 */
export function latenciesFor(objectives: readonly Objective[], rows: RequestRows): number[] {
  const ttft = new Float64Array(rows.count);
  const tpot = new Float64Array(rows.count);
  const [start, end] = steadyState(rows);
  let requests = 0;
  let decoders = 0;
  for (let r = 0; r < rows.count; r++) {
    const wasStarved = rows.arrivedAt[r] <= start && rows.firstTokenAt[r] > end;
    if (!rows.measured[r] && !wasStarved) continue;
    ttft[requests++] = rows.firstTokenAt[r] - rows.arrivedAt[r];
    if (rows.outputTokens[r] <= 1) continue;
    tpot[decoders++] = (rows.finishedAt[r] - rows.firstTokenAt[r]) / (rows.outputTokens[r] - 1);
  }
  const values = { ttft: ttft.subarray(0, requests), tpot: tpot.subarray(0, decoders) };
  return objectives.map(({ metric, percentile }) => quantile(values[metric], percentile / 100));
}

/** The first and the last measured arrival. */
function steadyState({ count, measured, arrivedAt }: RequestRows): [number, number] {
  let [start, end] = [Number.POSITIVE_INFINITY, 0];
  for (let r = 0; r < count; r++) {
    if (!measured[r]) continue;
    start = Math.min(start, arrivedAt[r]);
    end = Math.max(end, arrivedAt[r]);
  }
  return [start, end];
}

/** Each latency as a multiple of its bound. */
export function strains(objectives: readonly Objective[], latencies: readonly number[]): number[] {
  return objectives.map(({ seconds }, i) => latencies[i] / seconds);
}
