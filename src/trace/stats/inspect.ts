import { z } from 'zod';
import { DEFAULT_CONCURRENCY, DEFAULT_MAX_GAP } from '../../base/defaults.js';
import { sumOf } from '../../base/distribution.js';
import { numberBetween, parseSettings, wholeNumber } from '../../base/settings.js';
import { GapKind, stringAt, type Trace } from '../model.js';
import { traceActivity } from './activity.js';
import { recordedHitRate } from './recorded.js';
import { hitRateByTimeout, lruReuse } from './reuse.js';
import { spreadOf } from './spread.js';
import type { Spread, ToolSummary, TraceSummary } from './summary.js';
import { closedLoopTimeline, recordedTimeline } from './timeline.js';

const LISTED_TOOLS = 20;

export const inspectSettings = z.strictObject({
  concurrency: wholeNumber(1, 1_000_000).default(DEFAULT_CONCURRENCY).meta({
    group: 'Load behind the hit rate against cache size',
    description: 'top-level sessions at once',
  }),
  maxGap: numberBetween(0, 1e9).default(DEFAULT_MAX_GAP).meta({
    group: 'Load behind the hit rate against cache size',
    placeholder: 'seconds',
    description: 'cap every gap at this length',
  }),
});

export type InspectSettings = z.input<typeof inspectSettings>;

export function inspectTrace(trace: Trace, settings: InspectSettings = {}): TraceSummary {
  const { concurrency, maxGap } = parseSettings(inspectSettings, settings);
  const { sessions, requests, calls } = trace;
  const promptTokens = sumOf(requests.promptTokens);
  const load = closedLoopTimeline(trace, concurrency, maxGap);
  const { reusedTokens, points } = lruReuse(trace, load, promptTokens);
  const recorded = recordedTimeline(trace);
  const uncapped = recorded.arrival.some(Number.isNaN)
    ? closedLoopTimeline(trace, concurrency, Number.POSITIVE_INFINITY)
    : recorded;
  const lengths = new Float64Array(sessions.count).map(
    (_, s) => sessions.firstRequest[s + 1] - sessions.firstRequest[s],
  );
  return {
    formats: [...trace.formats],
    synthetic: trace.synthetic,
    warnings: [...trace.warnings],
    sessions: sessions.count,
    requests: requests.count,
    promptTokens,
    outputTokens: sumOf(requests.outputTokens),
    toolCalls: calls.count,
    ...countSubagents(trace),
    loggedOutputTokens: sumOf(requests.loggedOutputTokens),
    shrinks: countShrinks(trace, 1),
    compactions: countShrinks(trace, 0.5),
    idealHitRate: sumOf(reusedTokens) / Math.max(1, promptTokens),
    recordedHitRate: recordedHitRate(trace),
    requestsPerSession: spreadOf(lengths),
    context: spreadOf(new Float64Array(requests.promptTokens)),
    append: spreadOf(reusedTokens.map((reused, r) => requests.promptTokens[r] - reused)),
    output: spreadOf(new Float64Array(requests.outputTokens)),
    toolGap: gapSpread(trace, GapKind.tool),
    humanGap: gapSpread(trace, GapKind.human),
    tools: summarizeTools(trace),
    hitRateByTimeout: hitRateByTimeout(trace, uncapped, promptTokens),
    hitRateByCacheSize: { concurrency, maxGap, points },
    activity: traceActivity(trace, maxGap),
  };
}

function countSubagents({
  sessions,
  requests,
}: Trace): Pick<TraceSummary, 'subagents' | 'subagentRequests' | 'subagentToolCalls'> {
  const counts = { subagents: 0, subagentRequests: 0, subagentToolCalls: 0 };
  for (let s = 0; s < sessions.count; s++) {
    if (sessions.startedBy[s] < 0) continue;
    const [first, end] = [sessions.firstRequest[s], sessions.firstRequest[s + 1]];
    counts.subagents++;
    counts.subagentRequests += end - first;
    counts.subagentToolCalls += requests.firstCall[end] - requests.firstCall[first];
  }
  return counts;
}

/** The prompts that are shorter than `share` of their session's previous one. */
function countShrinks({ requests }: Trace, share: number): number {
  const { promptTokens, gapKind } = requests;
  let count = 0;
  for (let r = 1; r < requests.count; r++) {
    if (gapKind[r - 1] !== GapKind.end && promptTokens[r] < share * promptTokens[r - 1]) count++;
  }
  return count;
}

function gapSpread({ requests }: Trace, kind: GapKind): Spread {
  return spreadOf(requests.gapSeconds.filter((_, r) => requests.gapKind[r] === kind));
}

function summarizeTools({ calls, strings }: Trace): ToolSummary[] {
  const durations = new Map<number, number[]>();
  for (let c = 0; c < calls.count; c++) {
    const known = durations.get(calls.name[c]);
    if (known) known.push(calls.seconds[c]);
    else durations.set(calls.name[c], [calls.seconds[c]]);
  }
  const ranked = [...durations].sort(([, a], [, b]) => b.length - a.length);
  const tools = ranked
    .slice(0, LISTED_TOOLS)
    .map(([name, seconds]) => summarizeTool(stringAt(strings, name), seconds));
  const others = ranked.slice(LISTED_TOOLS).flatMap(([, seconds]) => seconds);
  return others.length > 0 ? [...tools, summarizeTool('(other)', others)] : tools;
}

function summarizeTool(name: string, seconds: readonly number[]): ToolSummary {
  const known = Float64Array.from(seconds).filter((value) => !Number.isNaN(value));
  return { name, calls: seconds.length, seconds: spreadOf(known) };
}
