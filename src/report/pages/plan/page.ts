import { formatCount, formatPercent, plural } from '../../../base/text.js';
import type { LoadPoint, Plan } from '../../../experiment/plan/result.js';
import type { TraceSummary } from '../../../trace/stats/summary.js';
import type { Block, Page, Section, Tile } from '../../page/model.js';
import { formatRange, formatValue } from '../../page/units.js';
import { fleetVerdicts, signed } from '../../plan-words.js';
import { describeObjectives, objectiveHeading, seedsMet } from '../curves.js';
import {
  gpuName,
  headline,
  notesBlock,
  settingsBlock,
  simulationBadges,
  warningBadge,
} from '../provenance.js';
import { workloadSection } from '../workload.js';
import { bindsSection, capacitySection, loadSection } from './capacity.js';
import { type Entries, type Entry, entriesOf } from './entries.js';

const HOURS_A_MONTH = 730;

export function planPage(plan: Plan, summary: TraceSummary): Page {
  const entries = entriesOf(plan);
  const { candidates, trace } = plan;
  const stepSources = candidates.map(({ deployment }) => deployment.stepCostSource);
  const isMet = plan.recommended !== null;
  return {
    title: 'Capacity plan',
    ...headline(
      plan.answer,
      isMet ? againstStock(entries) : '',
      describeObjectives(plan.objectives),
    ),
    badges: [
      ...simulationBadges(trace, stepSources, candidates),
      ...warningBadge(warningsOf(plan)),
    ],
    tiles: isMet ? tilesOf(plan, entries.chosen) : [],
    sections: [
      capacitySection(plan, entries),
      ...fleetSection(plan, entries),
      ...loadSection(plan, entries),
      ...bindsSection(entries),
      ...deploySection(plan),
      workloadSection(summary),
      method(plan, entries.chosen),
    ],
  };
}

/** What the same hardware does without a policy. In a fleet, that depends on the router. */
function againstStock({ chosen, listed }: Entries): string {
  const hardware = ({ deployment }: Entry): string => JSON.stringify(deployment);
  const routerOf = ({ policy, settings }: Entry): unknown =>
    policy === 'vllm'
      ? (settings.router ?? 'session-hash')
      : /^vllm:router=([\w-]+)$/.exec(policy)?.[1];
  const stock = listed.filter(
    (entry) => entry !== chosen && routerOf(entry) && hardware(entry) === hardware(chosen),
  );
  if (stock.length === 0) return '';
  const fleets = stock.flatMap((entry) =>
    entry.fleet
      ? `${plural(entry.fleet.gpus, 'GPU')} for ${formatValue(entry.fleet.dollarsPerHour, 'dollars')} an hour with ${routerOf(entry)} routing`
      : [],
  );
  const cost = fleets.length > 0 ? `, and its fleet takes ${fleets.join(', or ')}` : '';
  return `On the same hardware, plain vLLM sustains ${formatCount(stock[0].maxSessions)}${cost}.`;
}

function tilesOf({ demand }: Plan, chosen: Entry): Tile[] {
  const { fleet, deployment, maxSessionsLow, cliff, curve, binds, upgrades } = chosen;
  const planned = demand && fleet ? demand.sessions / fleet.replicas : maxSessionsLow;
  const capacity = {
    label: 'Sessions per replica',
    value: formatCount(chosen.maxSessions),
    note: `range ${formatRange(maxSessionsLow, chosen.maxSessionsHigh, 'number')}`,
  };
  const edge = {
    label: 'Cliff in the hit rate',
    value: cliff === null ? `over ${curve[curve.length - 1].sessions}` : formatCount(cliff),
    note: `sessions per replica; the plan uses ${formatValue(planned, 'number')}`,
  };
  if (fleet) {
    const month = formatValue(fleet.dollarsPerHour * HOURS_A_MONTH, 'dollars');
    return [
      {
        label: 'GPUs',
        value: `${formatCount(fleet.gpus)} × ${gpuName(deployment.gpu)}`,
        note: `${plural(fleet.replicas, 'replica')}, ${formatCount(fleet.spares)} spare`,
      },
      {
        label: 'Cost an hour',
        value: formatValue(fleet.dollarsPerHour, 'dollars'),
        note: `${formatValue(chosen.dollarsPerReplicaHour, 'dollars')} a replica; ${month} a month`,
      },
      capacity,
      edge,
    ];
  }
  const upgrade = upgrades.find(({ resource }) => resource === binds);
  return [
    capacity,
    {
      label: 'Cost per session-hour',
      value: formatValue(chosen.dollarsPerSessionHour ?? Number.NaN, 'dollars'),
      note: `${formatValue(chosen.dollarsPerReplicaHour, 'dollars')} an hour for a replica`,
    },
    edge,
    {
      label: 'What binds',
      value: binds ?? 'No one thing',
      note: upgrade ? `${signed(upgrade.extraSessions, 1)} sessions for ${upgrade.change}` : '',
    },
  ];
}

function fleetSection(plan: Plan, { listed, chosen }: Entries): Section[] {
  if (!plan.demand) return [];
  const rows = listed.map(({ key, fleet }) => ({
    colour: key.colour,
    cells: fleet
      ? [
          key.label,
          formatCount(fleet.replicas),
          formatCount(fleet.gpus),
          formatValue(fleet.dollarsPerHour, 'dollars'),
          ...fleetVerdicts(fleet),
        ]
      : [key.label, 'none', '–', '–', '–', '–'],
  }));
  const headings = [
    'Candidate',
    'Replicas, with spares',
    'GPUs',
    'Cost an hour',
    'Whole fleet',
    'One replica lost',
  ];
  return [
    {
      title: `A fleet for ${plural(plan.demand.sessions, 'session')}`,
      intro:
        'A fleet passes if, simulated whole behind its router, it meets every objective under every seed. It can need more replicas than one replica’s capacity suggests, or fewer: a router may pile sessions up, or even out their bursts. A fleet that was not simulated is sized from that capacity alone.',
      blocks: [{ kind: 'table', headings, textColumns: 1, rows }, ...confirmation(plan, chosen)],
    },
  ];
}

function confirmation({ objectives }: Plan, { fleet }: Entry): Block[] {
  if (!fleet?.whole) return [];
  const row = (name: string, point: LoadPoint): { cells: string[] } => ({
    cells: [
      name,
      ...point.objectives.map(({ mean }) => formatValue(mean, 'seconds')),
      formatPercent(point.hitRate.mean),
      seedsMet(point),
    ],
  });
  const lost = fleet.oneLost ? [row('One replica lost', fleet.oneLost)] : [];
  return [
    {
      kind: 'table',
      headings: [
        'The recommended fleet',
        ...objectives.map(objectiveHeading),
        'Hit rate',
        'Seeds that pass',
      ],
      textColumns: 1,
      rows: [row(`All ${plural(fleet.replicas, 'replica')}`, fleet.whole), ...lost],
    },
  ];
}

function deploySection({ deploy }: Plan): Section[] {
  if (deploy.length === 0) return [];
  const intro =
    'These are the settings that were simulated. Run the first line for each replica, and the second with their addresses.';
  return [{ title: 'Deploy', intro, blocks: [{ kind: 'commands', commands: deploy }] }];
}

function warningsOf({ warnings, candidates }: Plan): string[] {
  return [...warnings, ...candidates.flatMap(({ deployment }) => deployment.caveats)];
}

function method(plan: Plan, chosen: Entry): Section {
  const { assumptions, skipped, trace } = plan;
  return {
    title: 'Assumptions and caveats',
    blocks: [
      notesBlock(undefined, [...assumptions, `The trace’s SHA-256 is ${trace.hash}.`]),
      notesBlock(
        'Left out',
        skipped.map(({ label, reason }) => `${label}: ${reason}`),
      ),
      notesBlock('Warnings', warningsOf(plan)),
      settingsBlock(`Settings of ${chosen.label}`, chosen.settings),
    ],
  };
}
