import { stringAt, type Trace } from './model.js';

/** Sessions with the id, start and sizes of an earlier one: a trace beside its copy or its source. */
export function countRepeatedSessions({ sessions, requests, strings }: Trace): number {
  const seen = new Set<string>();
  for (let s = 0; s < sessions.count; s++) {
    const [first, last] = [sessions.firstRequest[s], sessions.firstRequest[s + 1] - 1];
    const sizes = [last - first, requests.promptTokens[first], requests.promptTokens[last]];
    seen.add(`${stringAt(strings, sessions.id[s])} ${requests.arrival[first]} ${sizes}`);
  }
  return sessions.count - seen.size;
}
