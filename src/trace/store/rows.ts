/** What both writers need to lay a trace out as one row per request. */
import type { Trace } from '../model.js';

/** The session of each request. */
export function sessionOfRequests({ sessions, requests }: Trace): Int32Array {
  const owners = new Int32Array(requests.count);
  for (let s = 0; s < sessions.count; s++) {
    owners.fill(s, sessions.firstRequest[s], sessions.firstRequest[s + 1]);
  }
  return owners;
}

/**
 * Branches are stored in order, each no later than the first request that uses it: request r brings
 * those from `result[r]` up to `result[r + 1]`. The last one also brings any that are left.
 */
export function firstNewBranches({ requests, branches }: Trace): Int32Array {
  const first = new Int32Array(requests.count + 1);
  for (let r = 0; r < requests.count; r++)
    first[r + 1] = Math.max(first[r], requests.branch[r] + 1);
  first[requests.count] = branches.count;
  return first;
}
