import { formatTable } from '../../base/table.js';
import {
  formatCount,
  formatDollars,
  formatPercent,
  formatSeconds,
  plural,
  printable,
} from '../../base/text.js';
import { CLIFF_RULE } from '../../experiment/measurement.js';
import { describeObjective, objectiveName } from '../../experiment/objectives.js';
import type { Candidate, LoadPoint, Plan } from '../../experiment/plan/result.js';
import { describeCliff, fleetVerdicts, signed } from '../plan-words.js';
import { wrap } from './wrap.js';

const MARKS = { 'runs on stock vLLM': '', 'needs an engine patch': ' (patch)', bound: ' (bound)' };

export function formatPlan(plan: Plan): string {
  return [
    wrap(plan.answer),
    wrap(plan.objectives.map(describeObjective).join(', '), 'Objectives: '),
    capacities(plan),
    upgrades(plan),
    fleets(plan),
    confirmation(plan),
    bullets(
      'Left out',
      plan.skipped.map(({ label, reason }) => `${label}: ${reason}`),
    ),
    bullets('Assumptions', plan.assumptions),
    deploy(plan),
  ]
    .filter(Boolean)
    .join('\n\n');
}

function nameOf({ label, runsOn }: Candidate): string {
  return label + MARKS[runsOn];
}

function capacities({ candidates, objectives }: Plan): string {
  const rejects = candidates.some(({ rejectedShare }) => rejectedShare > 0);
  const headings = [
    'One replica',
    'sessions',
    'range',
    'cost of a\nsession-hour',
    'first to\nfail',
    'longest\nwait',
    'cliff',
  ];
  const rows = candidates.map((candidate) => {
    const { maxSessions, maxSessionsLow, maxSessionsHigh, limitingObjective } = candidate;
    const sustained = candidate.curve.find(({ sessions }) => sessions === maxSessionsLow);
    const cost = candidate.dollarsPerSessionHour;
    return [
      nameOf(candidate),
      formatCount(maxSessions),
      `${formatCount(maxSessionsLow)}–${formatCount(maxSessionsHigh)}`,
      cost === null ? '–' : formatDollars(cost),
      limitingObjective === null ? 'rejections' : objectiveName(objectives[limitingObjective]),
      sustained ? formatSeconds(sustained.longestQueueWait.mean) : '–',
      describeCliff(candidate),
      ...(rejects ? [formatPercent(candidate.rejectedShare)] : []),
    ];
  });
  const key = [
    "The cost, the longest wait and the distance to the cliff are those of the range's low end.",
    CLIFF_RULE,
    candidates.some(({ runsOn }) => runsOn === 'needs an engine patch') &&
      '(patch): needs an engine patch.',
  ];
  const table = formatTable([...headings, ...(rejects ? ['rejected'] : [])], rows);
  return `${table}\n${wrap(key.filter(Boolean).join(' '))}`;
}

function upgrades({ candidates }: Plan): string {
  const tried = candidates.filter((candidate) => candidate.upgrades.length > 0);
  if (tried.length === 0) return '';
  const changes = tried[0].upgrades.map(({ change, resource }) =>
    change.replace(/ \(.*/, '').replace(` ${resource}`, `\n${resource}`),
  );
  return formatTable(
    ['Sessions gained by', ...changes, 'what\nbinds'],
    tried.map((candidate) => [
      nameOf(candidate),
      ...candidate.upgrades.map(({ extraSessions }) => signed(extraSessions, 1)),
      candidate.binds ?? 'no one thing',
    ]),
  );
}

function fleets({ candidates, demand }: Plan): string {
  if (!demand) return '';
  const rows = candidates.map((candidate) => {
    const { fleet } = candidate;
    if (!fleet) return [nameOf(candidate), 'none'];
    return [
      nameOf(candidate),
      formatCount(fleet.replicas),
      formatCount(fleet.gpus),
      formatDollars(fleet.dollarsPerHour),
      ...fleetVerdicts(fleet),
    ];
  });
  const title = `Fleet for ${plural(demand.sessions, 'session')}`;
  return formatTable(
    [title, 'replicas', 'GPUs', 'an hour', 'whole\nfleet', 'one replica\nlost'],
    rows,
  );
}

/** The recommended fleet's simulated figures. */
function confirmation({ candidates, recommended, objectives }: Plan): string {
  const fleet = recommended === null ? null : candidates[recommended].fleet;
  if (!fleet?.whole) return '';
  const row = (name: string, point: LoadPoint): string[] => [
    name,
    ...point.objectives.map(({ mean }) => formatSeconds(mean)),
    formatSeconds(point.longestQueueWait.mean),
    formatPercent(point.hitRate.mean),
    `${point.seedsMet}/${point.seeds}`,
  ];
  return formatTable(
    [
      'Recommended fleet',
      ...objectives.map(objectiveName),
      'longest wait',
      'hit rate',
      'seeds met',
    ],
    [row('whole', fleet.whole), ...(fleet.oneLost ? [row('one replica lost', fleet.oneLost)] : [])],
  );
}

function bullets(title: string, sentences: readonly string[]): string {
  if (sentences.length === 0) return '';
  return `${title}:\n${sentences.map((sentence) => wrap(sentence, '- ')).join('\n')}`;
}

function deploy({ deploy }: Plan): string {
  if (deploy.length === 0) return '';
  const lead =
    'To deploy, run the first line for each replica, and the second with their addresses:';
  return `${lead}\n\n${deploy.map(printable).join('\n')}`;
}
