/** Charts of figures that were measured over several seeds, which sweeps and plans share. */
import type {
  Measurement,
  Objective,
  Estimate as SeedEstimate,
} from '../../experiment/findings.js';
import { ranAny } from '../../experiment/measurement.js';
import { describeObjective, objectiveName } from '../../experiment/objectives.js';
import type { Axis, Estimate, LineChart, Rule } from '../page/model.js';
import type { Key } from '../page/palette.js';
import { listOf } from '../page/units.js';

const METRICS = { ttft: 'Time to first token', tpot: 'Time per output token' };

export interface Metric {
  readonly title: string;
  readonly axis: Axis;
  readonly of: (measurement: Measurement) => SeedEstimate;
  readonly objective?: Objective;
}

export interface Curve {
  readonly key: Key;
  readonly cliff: number | null;
  readonly points: readonly { readonly x: number; readonly measurement: Measurement }[];
}

export const HIT_RATE: Metric = {
  title: 'Cache hit rate',
  axis: { label: 'Prompt tokens cached', unit: 'share', max: 1 },
  of: ({ hitRate }) => hitRate,
};

export function objectiveMetrics(objectives: readonly Objective[]): Metric[] {
  return objectives.map((objective, i) => {
    const { metric, percentile } = objective;
    return {
      title: `${METRICS[metric]}, ${percentile === 100 ? 'longest' : `p${percentile}`}`,
      axis: { label: metric.toUpperCase(), unit: 'seconds', log: metric === 'ttft' },
      of: (measurement) => measurement.objectives[i],
      objective,
    };
  });
}

export function objectiveHeading(objective: Objective): string {
  return objectiveName(objective).replace(/^longest/, 'Longest');
}

export function describeObjectives(objectives: readonly Objective[]): string {
  return `The objectives are ${listOf(objectives.map(describeObjective))} (TTFT is the time to the first token, TPOT the time per output token).`;
}

export function estimateOf({ mean, low, high }: SeedEstimate): Estimate {
  return low < high ? { value: mean, low, high } : { value: mean };
}

export function limitRule({ objective }: Metric, axis: Rule['axis']): Rule[] {
  if (!objective) return [];
  const label = describeObjective(objective).replace(/.*≤/, 'Objective:');
  return [{ axis, value: objective.seconds, label }];
}

export function seedsMet({ seeds, seedsMet }: Measurement): string {
  return `${seedsMet} of ${seeds}`;
}

export function curveChart(metric: Metric, x: Axis, curves: readonly Curve[]): LineChart {
  const cliffs = curves.flatMap(({ key, cliff }): Rule[] =>
    cliff === null
      ? []
      : [
          {
            axis: 'x',
            value: cliff,
            label: curves.length > 1 ? 'cliff of each' : 'cliff',
            colour: key.colour,
          },
        ],
  );
  const series = curves.map(({ key, points }) => ({
    ...key,
    points: points
      .filter(({ measurement }) => ranAny(measurement))
      .map(({ x, measurement }) => ({
        x,
        ...estimateOf(metric.of(measurement)),
        facts: [
          [`Seeds in which ${key.label} meets every objective`, seedsMet(measurement)] as const,
        ],
      })),
  }));
  const rules = [...cliffs, ...limitRule(metric, 'y')];
  return { kind: 'lines', title: metric.title, x, y: metric.axis, series, dots: true, rules };
}
