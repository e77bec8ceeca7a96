/** Picks a few stretches of sessions, and follows each under every policy from the same request. */
import { formatCount } from '../../../base/text.js';
import type { RequestRows } from '../../../sim/result.js';
import { GapKind, stringAt, type Trace } from '../../../trace/model.js';
import type { Lane, Section, Turn } from '../../page/model.js';
import { toolName } from '../workload.js';
import type { Contender } from './figures.js';

const LANES = 12;
const MOST_SESSIONS = 8;
const MOST_TURNS = 200;
const MOST_EVICTIONS = 20;
/** The chart is about this many typical requests wide, with their gaps. */
const TURNS_ACROSS = 14;

/** `count` requests of one session, from a request of the trace. */
interface Stretch {
  readonly rootSession: number;
  readonly request: number;
  readonly count: number;
}

export function sessionSection(contenders: readonly Contender[], trace: Trace): Section[] {
  const lost = ({ figures }: Contender): number => figures.recomputed.value;
  const worst = contenders.reduce((a, b) => (lost(b) > lost(a) ? b : a));
  const { rows } = worst;
  const count = Math.min(MOST_SESSIONS, Math.ceil(LANES / contenders.length));
  const stretches = pickSessions(rows, count).map((session) => stretchOf(rows, session));
  if (stretches.length === 0) return [];
  const seconds = secondsToShow(rows, stretches);
  const sessions = stretches.map((stretch) => {
    const [first] = stretch;
    const fitting = stretch.filter((r) => rows.finishedAt[r] - rows.arrivedAt[first] <= seconds);
    const shown = {
      rootSession: rows.rootSession[first],
      request: rows.request[first],
      count: Math.min(MOST_TURNS, fitting.length),
    };
    return {
      label: labelOf(trace, shown),
      lanes: contenders.flatMap((contender) => laneOf(contender, trace, shown)),
    };
  });
  const end = Math.max(
    ...sessions.flatMap(({ lanes }) =>
      lanes.map(({ turns }) => turns[turns.length - 1].finishedAt),
    ),
  );
  const note =
    lost(worst) > 0
      ? `${contenders.length > 1 ? 'The same requests under each policy. ' : ''}Each stretch was picked for a recomputation under ${worst.key.label}, so these are examples, not a fair sample.`
      : 'No measured request had to recompute its context.';
  return [
    {
      title: 'Inside a session',
      intro:
        'While a session is away or waiting, its context can be evicted, and its next request must then compute those tokens again. A red line joins each eviction to the recomputation that it caused.',
      blocks: [
        {
          kind: 'charts',
          charts: [
            {
              kind: 'sessions',
              title: 'Session timeline',
              note,
              wide: true,
              seconds: Math.min(end, 1.5 * seconds),
              sessions,
            },
          ],
        },
      ],
    },
  ];
}

/** Evenly spaced among the sessions that recomputed, or the longest if none did. */
function pickSessions(rows: RequestRows, count: number): number[] {
  const totals = new Map<number, { session: number; requests: number; recomputed: number }>();
  for (let r = 0; r < rows.count; r++) {
    if (!rows.measured[r]) continue;
    const session = rows.session[r];
    const total = totals.get(session) ?? { session, requests: 0, recomputed: 0 };
    if (total.requests++ > 0) total.recomputed += rows.recomputedTokens[r];
    totals.set(session, total);
  }
  const ranked = [...totals.values()]
    .filter(({ requests }) => requests > 1)
    .sort((a, b) => b.recomputed - a.recomputed || b.requests - a.requests);
  const hurt = ranked.filter(({ recomputed }) => recomputed > 0);
  const long = hurt.filter(({ requests }) => requests >= TURNS_ACROSS);
  const pool = [long, hurt].find(({ length }) => length >= count) ?? ranked.slice(0, count);
  const picks = Math.min(count, pool.length);
  return Array.from(
    { length: picks },
    (_, i) => pool[Math.floor((i * pool.length) / picks)].session,
  );
}

function rowsOf(rows: RequestRows, session: number): number[] {
  const found: number[] = [];
  for (let r = 0; r < rows.count; r++) if (rows.session[r] === session) found.push(r);
  return found;
}

/** A session's rows, from the one before a recomputation that follows a gap of middling length. */
function stretchOf(rows: RequestRows, session: number): number[] {
  const all = rowsOf(rows, session).filter((r) => rows.measured[r]);
  const span = (i: number): number => rows.finishedAt[all[i + 1]] - rows.arrivedAt[all[i]];
  const starts = [...all.keys()]
    .filter((i) => i + 1 < all.length && rows.recomputedTokens[all[i + 1]] > 0)
    .sort((a, b) => span(a) - span(b));
  const early = starts.filter((i) => i + TURNS_ACROSS <= all.length);
  const pool = early.length > 0 ? early : starts;
  return all.slice(pool[(pool.length - 1) >> 1] ?? 0);
}

/** Long enough for every stretch's first recomputation, and for a good many requests. */
function secondsToShow(
  { arrivedAt, finishedAt }: RequestRows,
  stretches: readonly number[][],
): number {
  const cycles = stretches
    .flatMap((stretch) => stretch.slice(1).map((r, i) => arrivedAt[r] - arrivedAt[stretch[i]]))
    .sort((a, b) => a - b);
  const firsts = stretches.map(([first, second]) => 1.25 * (finishedAt[second] - arrivedAt[first]));
  return Math.max(TURNS_ACROSS * cycles[cycles.length >> 1], ...firsts);
}

function labelOf({ sessions }: Trace, { rootSession, request, count }: Stretch): string {
  const session = sessions.firstRequest.findLastIndex((first) => first <= request);
  const kind = sessions.startedBy[session] < 0 ? 'Session' : 'A sub-agent of session';
  const turn = request - sessions.firstRequest[session];
  return `${kind} ${formatCount(rootSession + 1)}, requests ${formatCount(turn + 1)} to ${formatCount(turn + count)}`;
}

function laneOf({ rows, key, timeline }: Contender, trace: Trace, stretch: Stretch): Lane[] {
  const first = rows.request.findIndex(
    (request, r) => request === stretch.request && rows.rootSession[r] === stretch.rootSession,
  );
  if (first < 0) return [];
  const origin = rows.arrivedAt[first];
  const own = rowsOf(rows, rows.session[first]);
  const start = own.indexOf(first);
  const evictions = (timeline?.evictions ?? []).filter(
    ({ session }) => session === rows.session[first],
  );
  const turns = own.slice(start, start + stretch.count).map((r, i): Turn => {
    const since = start + i > 0 ? rows.finishedAt[own[start + i - 1]] : 0;
    const suffered = evictions.filter(({ time }) => time >= since && time < rows.finishedAt[r]);
    return {
      arrivedAt: rows.arrivedAt[r] - origin,
      admittedAt: rows.admittedAt[r] - origin,
      firstTokenAt: rows.firstTokenAt[r] - origin,
      finishedAt: rows.finishedAt[r] - origin,
      promptTokens: rows.promptTokens[r],
      cachedTokens: rows.gpuHitTokens[r] + rows.hostHitTokens[r],
      recomputedTokens: rows.recomputedTokens[r],
      preemptions: rows.preemptions[r],
      next: describeGap(trace, rows.request[r]),
      evictions: atMost(suffered.map(({ time, tokens }) => ({ time: time - origin, tokens }))),
    };
  });
  return [{ ...key, turns }];
}

/** Those past the limit are counted into the last. */
function atMost(evictions: Turn['evictions']): Turn['evictions'] {
  if (evictions.length <= MOST_EVICTIONS) return evictions;
  const rest = evictions.slice(MOST_EVICTIONS - 1);
  const tokens = rest.reduce((sum, eviction) => sum + eviction.tokens, 0);
  return [...evictions.slice(0, MOST_EVICTIONS - 1), { time: rest[0].time, tokens }];
}

function describeGap({ requests, calls, strings }: Trace, request: number): string {
  if (requests.gapKind[request] === GapKind.end) return 'the session ends';
  if (requests.gapKind[request] === GapKind.human) return 'waits for a person';
  const [first, end] = requests.firstCall.subarray(request, request + 2);
  const name = first < end ? stringAt(strings, calls.name[first]) : '';
  const others = end - first > 1 ? ` and ${formatCount(end - first - 1)} more` : '';
  return `calls ${toolName(name || 'a tool')}${others}`;
}
