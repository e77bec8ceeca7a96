import { messageOf } from '../../base/errors.js';
import { valuesOf } from '../grid.js';
import { assess, type Bench, type Subject } from './assess.js';
import { cheapestFirst, contenders } from './choice.js';
import { estimateFleet, FleetTests, type Order } from './fleet.js';
import { drawFor } from './load-tests.js';
import { Progress } from './progress.js';
import type { Candidate, Fleet } from './result.js';

/** With no more candidates than this, the fleet of every one is simulated, to compare them fairly. */
const FEW_CANDIDATES = 4;

/** A candidate before it is tested. It gets an `error` if it cannot be deployed or simulated. */
export interface Entry {
  readonly label: string;
  readonly dollarsPerReplicaHour: number;
  readonly subject?: Subject;
  error?: unknown;
}

export interface Found {
  readonly candidates: readonly Candidate[];
  readonly best: Candidate | undefined;
  readonly warnings: readonly string[];
}

interface Tested {
  readonly subject: Subject;
  readonly warnings: string[];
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
  const fleets = progress.stage(
    order ? 11 * Math.min(entries.length, FEW_CANDIDATES) * drawFor(bench.size, order.sessions) : 0,
  );
  const testEntry = async (entry: Entry): Promise<Tested[]> => {
    const { runner, finish } = progress.stage((14 + 3.5 * bench.seeds.length) * bench.size.least);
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
  if (order) candidate.fleet = estimateFleet(candidate, order);
  return { subject, warnings: [...warnings], candidate };
}

/** Simulates, from the cheapest estimate up, each fleet that can still match the best so far. */
async function cheapestFleet(
  bench: Bench,
  tested: readonly Tested[],
  order: Order,
): Promise<Candidate | undefined> {
  const groups = contenders(tested.map(({ candidate }) => candidate));
  const sizeFleet = async (
    { candidate, subject, warnings }: Tested,
    rival?: Fleet | null,
  ): Promise<void> => {
    if (!candidate.fleet || candidate.fleet.whole) return;
    const tests = new FleetTests(bench, subject, candidate, order);
    try {
      if (rival && !(await tests.canMatch(rival))) return;
      candidate.fleet = await tests.smallest(candidate.fleet);
    } catch (error) {
      candidate.fleet = null;
      warnings.push(`${candidate.label}: its fleet could not be simulated: ${messageOf(error)}`);
    }
  };
  if (tested.length <= FEW_CANDIDATES) await Promise.all(tested.map((one) => sizeFleet(one)));
  for (const group of groups) {
    const members = tested.filter(({ candidate }) => group.includes(candidate));
    let best: Candidate | undefined;
    for (const member of members.sort((a, b) => cheapestFirst(a.candidate, b.candidate))) {
      await sizeFleet(member, best?.fleet);
      const { candidate } = member;
      if (candidate.fleet?.whole && (!best || cheapestFirst(candidate, best) < 0)) best = candidate;
    }
    if (best) return best;
  }
  return undefined;
}
