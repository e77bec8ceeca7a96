import type { CallDraft, RequestDraft, TraceBuilder } from './builder.js';
import { GapKind, stringAt, type Trace } from './model.js';

/** Adds a whole trace to a builder. It shares no content with what is already there. */
export function appendTrace(builder: TraceBuilder, trace: Trace): void {
  const { sessions, strings } = trace;
  const branches = builder.addBranches(trace.branches);
  const offset = builder.requestCount;
  for (let s = 0; s < sessions.count; s++) {
    const requests: RequestDraft[] = [];
    for (let r = sessions.firstRequest[s]; r < sessions.firstRequest[s + 1]; r++) {
      requests.push(requestDraft(trace, r, branches));
    }
    const parent = {
      startedBy: offset + sessions.startedBy[s],
      startDelay: sessions.startDelay[s],
      awaitedBy: sessions.awaitedBy[s] < 0 ? -1 : offset + sessions.awaitedBy[s],
      joinDelay: sessions.joinDelay[s],
    };
    builder.addSession({
      id: stringAt(strings, sessions.id[s]),
      project: stringAt(strings, sessions.project[s]),
      user: stringAt(strings, sessions.user[s]),
      parent: sessions.startedBy[s] < 0 ? undefined : parent,
      requests,
    });
  }
}

function requestDraft(trace: Trace, r: number, firstBranch: number): RequestDraft {
  const { requests, calls, strings } = trace;
  const drafts: CallDraft[] = [];
  for (let c = requests.firstCall[r]; c < requests.firstCall[r + 1]; c++) {
    drafts.push({
      name: stringAt(strings, calls.name[c]),
      args: stringAt(strings, calls.args[c]),
      seconds: calls.seconds[c],
    });
  }
  return {
    branch: firstBranch + requests.branch[r],
    promptTokens: requests.promptTokens[r],
    outputTokens: requests.outputTokens[r],
    loggedOutputTokens: requests.loggedOutputTokens[r],
    gap: {
      kind: requests.gapKind[r] === GapKind.human ? 'human' : 'tool',
      seconds: requests.gapSeconds[r],
    },
    calls: drafts,
    arrival: requests.arrival[r],
    ttft: requests.ttft[r],
    latency: requests.latency[r],
    cachedTokens: requests.cachedTokens[r],
    held: requests.held[r],
    replica: stringAt(strings, requests.replica[r]),
  };
}
