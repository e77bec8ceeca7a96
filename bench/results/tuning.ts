import { llmTime, type Workload } from './workload.js';

const SEEDS = [1, 2];
const PASSES = 2;
/** A change must gain this much, or the search would chase noise. */
const LEAST_GAIN = 0.01;

/** The first value of each is the default. */
export const SEARCH: Record<string, Record<string, readonly (number | string | boolean)[]>> = {
  cachewise: { aging: [0, 30, 240], queued: ['oldest', 'newest'] },
  thunderagent: {
    release: [60, 10, 20, 180],
    interval: [5, 1, 0.2],
    decay: [false, true],
    toolWeight: [1, 0.5],
    capacity: [1, 0.9, 0.8, 0.7, 0.6],
  },
  'progress-ttl': {
    rounds: [14, 5, 40, 1000],
    maxTtl: [10, 5, 20, 60],
    reserve: [1, 0, 2, 4],
    resume: ['mru', 'fcfs'],
    waitingGate: [true, false],
    capacity: [1, 0.9, 0.8, 0.7, 0.6],
  },
};

export interface Tuned {
  readonly preset: string;
  readonly spec: string;
  readonly tried: number;
  /** Mean session LLM time with the defaults, over that with `spec`, on the search's seeds. */
  readonly gain: number;
}

/** Coordinate descent on mean session LLM time. */
export async function tune(
  preset: string,
  workload: Workload,
  concurrency: number,
): Promise<Tuned> {
  const grid = Object.entries(SEARCH[preset]);
  const specOf = (picks: readonly number[]): string =>
    [
      preset,
      ...grid.flatMap(([name, values], i) => (picks[i] ? `${name}=${values[picks[i]]}` : [])),
    ].join(':');
  const tried = new Set<string>();
  const timeOf = async (picks: readonly number[]): Promise<number> => {
    tried.add(specOf(picks));
    return (await workload.run(specOf(picks), { concurrency }, SEEDS)).mean(llmTime);
  };
  let best = grid.map(() => 0);
  const before = await timeOf(best);
  for (let step = 0; step < PASSES * grid.length; step++) {
    const axis = step % grid.length;
    for (const pick of grid[axis][1].keys()) {
      const candidate = best.with(axis, pick);
      if ((await timeOf(candidate)) < (1 - LEAST_GAIN) * (await timeOf(best))) best = candidate;
    }
  }
  return { preset, spec: specOf(best), tried: tried.size, gain: before / (await timeOf(best)) };
}
