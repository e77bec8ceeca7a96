import type { Objective } from '../findings.js';
import { measure, strainOf } from '../measurement.js';
import type { Outcome } from '../trial.js';
import { crossingOf, nextLoad, type Strains } from './crossing.js';
import type { LoadPoint } from './result.js';

/** Fewer draws than this many times the load leave too little steady state to measure. */
const DRAWS_PER_SESSION = 10;

/** A seed's search ends when it has met at one load and missed at one this much higher. */
const RESOLUTION = 1.15;

export type Simulate = (load: {
  concurrency: number;
  draw: number;
  seed: number;
}) => Promise<Outcome>;

/** One deployment under any load and seed, each simulated once. */
export class LoadTests {
  private readonly bySeed = new Map<number, Map<number, Outcome>>();

  constructor(
    private readonly simulate: Simulate,
    readonly objectives: readonly Objective[],
    readonly seeds: readonly number[],
    readonly draw: number,
  ) {
    for (const seed of seeds) this.bySeed.set(seed, new Map());
  }

  /** Runs every seed at this load. */
  async point(sessions: number): Promise<LoadPoint> {
    await Promise.all(this.seeds.map((seed) => this.outcome(sessions, seed)));
    return this.summarize(sessions);
  }

  /** The loads that every seed has run, in ascending order. */
  points(): LoadPoint[] {
    return [...this.outcomesOf(this.seeds[0]).keys()]
      .filter((load) => this.seeds.every((seed) => this.outcomesOf(seed).has(load)))
      .sort((a, b) => a - b)
      .map((load) => this.summarize(load));
  }

  /** Each seed's capacity, not a whole number. A seed that has run nothing starts at `guess`. */
  capacities(guess: number): Promise<number[]> {
    return Promise.all(
      this.seeds.map(async (seed) => {
        if (this.outcomesOf(seed).size === 0)
          await this.outcome(Math.max(1, Math.floor(guess)), seed);
        for (;;) {
          const load = nextLoad(this.strains(seed), RESOLUTION);
          if (load === undefined) return crossingOf(this.strains(seed));
          await this.outcome(load, seed);
        }
      }),
    );
  }

  async outcome(sessions: number, seed: number): Promise<Outcome> {
    const known = this.outcomesOf(seed);
    const outcome =
      known.get(sessions) ??
      (await this.simulate({ concurrency: sessions, draw: this.drawFor(sessions), seed }));
    known.set(sessions, outcome);
    return outcome;
  }

  private summarize(sessions: number): LoadPoint {
    const outcomes = this.seeds.flatMap((seed) => this.outcomesOf(seed).get(sessions) ?? []);
    return { sessions, draw: this.drawFor(sessions), ...measure(this.objectives, outcomes) };
  }

  drawFor(sessions: number): number {
    return Math.max(this.draw, DRAWS_PER_SESSION * sessions);
  }

  private strains(seed: number): Strains {
    const outcomes = [...this.outcomesOf(seed)];
    return new Map(outcomes.map(([load, outcome]) => [load, strainOf(this.objectives, outcome)]));
  }

  private outcomesOf(seed: number): Map<number, Outcome> {
    return this.bySeed.get(seed) ?? new Map();
  }
}

export function isMet({ seeds, seedsMet }: LoadPoint): boolean {
  return seedsMet === seeds;
}

/** Each objective's mean latency as a multiple of its bound. */
export function meanStrains(objectives: readonly Objective[], point: LoadPoint): number[] {
  return objectives.map(({ seconds }, i) => point.objectives[i].mean / seconds);
}
