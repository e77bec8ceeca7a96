/** What clients' logs have in common: sizes and clock times, from which the rest is derived. */
import { InputError } from '../base/errors.js';
import { mix32 } from '../base/random.js';
import type { SessionDraft, TraceBuilder } from './builder.js';
import { inferBranches, systemPrefixTokens } from './infer.js';
import { LIMITS } from './input/limits.js';
import type { Notes } from './notes.js';
import { recordedSeconds, scheduleOf } from './schedule.js';

/** Times are seconds on any one clock, and NaN where the log has none. */
export interface LoggedCall {
  readonly name: string;
  readonly args: string;
  readonly start: number;
  end: number;
}

export interface LoggedRequest {
  readonly promptTokens: number;
  outputTokens: number;
  loggedOutputTokens: number;
  readonly cachedTokens: number;
  readonly model: string;
  /** When its last input was there. */
  arrival: number;
  finish: number;
  /** What it had been waiting for: a tool, a person, or word from work in the background. */
  trigger: 'tool' | 'human' | 'notice';
  readonly calls: LoggedCall[];
}

export interface LoggedSession {
  readonly format: string;
  /** Sessions of one client share a system prefix. */
  readonly client: string;
  readonly id: string;
  readonly project: string;
  readonly user?: string;
  /** At least one. */
  readonly requests: readonly LoggedRequest[];
  readonly subagents: LoggedSubagent[];
}

export interface LoggedSubagent {
  readonly session: LoggedSession;
  /** The parent's call that ran it, where the log tells. */
  readonly call?: LoggedCall;
}

export function addLogs(builder: TraceBuilder, logs: readonly LoggedSession[], notes: Notes): void {
  const roots = withoutTranslations(logs, notes);
  const prefixes = systemPrefixes(roots);

  function add(session: LoggedSession, parent: SessionDraft['parent']): void {
    const { id, project, user, client, requests, subagents } = session;
    const branches = inferBranches(
      builder,
      { client, tokens: prefixes.get(client) ?? 0 },
      requests,
    );
    const { gaps, links } = scheduleOf(session, notes);
    const drafts = requests.map((request, i) => ({
      branch: branches[i],
      promptTokens: request.promptTokens,
      outputTokens: request.outputTokens,
      loggedOutputTokens: request.loggedOutputTokens,
      cachedTokens: request.cachedTokens,
      arrival: request.arrival,
      latency: recordedSeconds(request.arrival, request.finish),
      gap: gaps[i],
      calls: request.calls.map(({ name, args, start, end }) => ({
        name,
        args,
        seconds: recordedSeconds(start, end),
      })),
    }));
    const first = builder.addSession({ id, project, user, parent, requests: drafts });
    links.forEach((link, i) => {
      const awaitedBy = link.awaitedBy < 0 ? -1 : first + link.awaitedBy;
      add(subagents[i].session, { ...link, startedBy: first + link.startedBy, awaitedBy });
    });
  }

  for (const root of roots) add(root, undefined);
}

function systemPrefixes(roots: readonly LoggedSession[]): Map<string, number> {
  const firstRequests = new Map<string, LoggedRequest[]>();
  function visit({ id, client, requests, subagents }: LoggedSession, depth: number): void {
    if (depth > LIMITS.subagentDepth) {
      throw new InputError(
        `session ${id}: sub-agents nest deeper than the limit of ${LIMITS.subagentDepth}`,
      );
    }
    const list = firstRequests.get(client) ?? [];
    firstRequests.set(client, list);
    list.push(requests[0]);
    for (const { session } of subagents) visit(session, depth + 1);
  }
  for (const root of roots) visit(root, 0);
  return new Map([...firstRequests].map(([client, list]) => [client, systemPrefixTokens(list)]));
}

/** Data sets ship sessions both as raw logs and in a format of their own, under other ids. */
function withoutTranslations(logs: readonly LoggedSession[], notes: Notes): LoggedSession[] {
  const formats = new Map<string, string>();
  return logs.filter(({ format, requests }) => {
    if (requests.length < 2) return true;
    const hash = requests.reduce((sum, { promptTokens }) => mix32(sum + promptTokens), 0);
    const key = `${requests.length} ${requests[0].promptTokens} ${hash}`;
    const firstFormat = formats.get(key) ?? format;
    formats.set(key, firstFormat);
    if (firstFormat !== format) notes.add('Skipped {session} also given in another format');
    return firstFormat === format;
  });
}
