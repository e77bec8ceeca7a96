import { valuesOf } from '../grid.js';
import { assess, type Bench, type Subject } from './assess.js';
import { cheapestFirst, contenders } from './choice.js';
import { confirmFleet, estimateFleet } from './fleet.js';
import { Progress } from './progress.js';
import type { Candidate } from './result.js';

/** A fleet may need this share of what one replica's capacity suggests, since replicas pool load. */
const BEST_POOLING = 0.7;

/** A candidate before it is tested. It gets an `error` if it cannot be deployed or simulated. */
export interface Entry {
  readonly label: string;
  readonly dollarsPerReplicaHour: number;
  readonly subject?: Subject;
  error?: unknown;
}

export interface Order {
  readonly sessions: number;
  readonly spares: number;
}

export interface Found {
  readonly candidates: readonly Candidate[];
  readonly best: Candidate | undefined;
  readonly warnings: readonly string[];
}

interface Tested {
  readonly subject: Subject;
  readonly warnings: readonly string[];
  readonly candidate: { -readonly [Key in keyof Candidate]: Candidate[Key] };
}

export async function search(
  bench: Bench,
  entries: readonly Entry[],
  order: Order | null,
  onProgress: (fraction: number) => void,
): Promise<Found> {
  const progress = new Progress(bench.runner, onProgress);
  // In sessions drawn, going by the trials that such a search usually takes.
  const fleets = progress.stage(order ? 15 * Math.max(bench.draw, 10 * order.sessions) : 0);
  const testEntry = async (entry: Entry): Promise<Tested[]> => {
    const { runner, finish } = progress.stage((12 + 3.5 * bench.seeds.length) * bench.draw);
    try {
      return entry.subject ? [await test({ ...bench, runner }, entry, entry.subject, order)] : [];
    } catch (error) {
      entry.error = error;
      return [];
    } finally {
      finish();
    }
  };
  const tested = (await Promise.all(entries.map(testEntry))).flat();
  const candidates = tested.map(({ candidate }) => candidate);
  const best = order
    ? await cheapestFleet({ ...bench, runner: fleets.runner }, tested, order)
    : contenders(candidates)[0]?.sort(cheapestFirst)[0];
  fleets.finish();
  return { candidates, best, warnings: tested.flatMap(({ warnings }) => warnings) };
}

async function test(
  bench: Bench,
  { label, dollarsPerReplicaHour }: Entry,
  subject: Subject,
  order: Order | null,
): Promise<Tested> {
  const { warnings, ...assessment } = await assess(bench, subject);
  const { seed: _, replicas: __, ...settings } = subject.settings;
  const { maxSessionsLow } = assessment;
  const candidate: Tested['candidate'] = {
    label,
    policy: settings.policy,
    ...assessment,
    dollarsPerReplicaHour,
    dollarsPerSessionHour: maxSessionsLow > 0 ? dollarsPerReplicaHour / maxSessionsLow : null,
    fleet: null,
    settings: valuesOf(settings),
    deployment: subject.deployment,
  };
  if (order) candidate.fleet = estimateFleet(candidate, order.sessions, order.spares);
  return { subject, warnings, candidate };
}

/** Confirms, from the cheapest estimate up, each fleet that could still beat the best so far. */
async function cheapestFleet(
  bench: Bench,
  tested: readonly Tested[],
  { sessions }: Order,
): Promise<Candidate | undefined> {
  for (const group of contenders(tested.map(({ candidate }) => candidate))) {
    const members = tested.filter(({ candidate }) => group.includes(candidate));
    let best: Candidate | undefined;
    for (const { candidate, subject } of members.sort((a, b) =>
      cheapestFirst(a.candidate, b.candidate),
    )) {
      const estimate = candidate.fleet;
      const toBeat = best?.fleet?.dollarsPerHour ?? Number.POSITIVE_INFINITY;
      if (!estimate || estimate.dollarsPerHour * BEST_POOLING > toBeat) continue;
      candidate.fleet = await confirmFleet(bench, subject, candidate, estimate, sessions);
      if (candidate.fleet && (!best || cheapestFirst(candidate, best) < 0)) best = candidate;
    }
    if (best) return best;
  }
  return undefined;
}
