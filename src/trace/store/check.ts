/** Holds columns from outside to the invariants of the trace model, which the simulator trusts. */
import { InputError } from '../../base/errors.js';
import { formatCount } from '../../base/text.js';
import { LIMITS } from '../input/limits.js';
import { GapKind, MAX_REQUEST_TOKENS, type Trace } from '../model.js';
import { sessionOfRequests } from './rows.js';

const MAX_TIME = Number.MAX_SAFE_INTEGER;

export function checkTrace(trace: Trace): void {
  checkRanges(trace);
  checkBranches(trace);
  checkRequests(trace);
  checkSubagents(trace);
}

function checkRanges({ requests, sessions, calls, branches }: Trace): void {
  checkRange('row', 'branch', requests.branch, 0, branches.count - 1);
  checkRange('row', 'promptTokens', requests.promptTokens, 1, MAX_REQUEST_TOKENS);
  checkRange('row', 'outputTokens', requests.outputTokens, 0, MAX_REQUEST_TOKENS);
  checkRange('row', 'loggedOutputTokens', requests.loggedOutputTokens, 0, MAX_REQUEST_TOKENS);
  checkRange('row', 'cachedTokens', requests.cachedTokens, -1, MAX_REQUEST_TOKENS);
  checkRange('row', 'gap', requests.gapSeconds, 0, MAX_TIME);
  checkRange('row', 'arrival', requests.arrival, -MAX_TIME, MAX_TIME);
  checkRange('row', 'ttft', requests.ttft, 0, MAX_TIME);
  checkRange('row', 'latency', requests.latency, 0, MAX_TIME);
  checkRange('row', 'held', requests.held, 0, MAX_TIME);
  checkRange('tool call', 'seconds', calls.seconds, 0, MAX_TIME);
  checkRange('session', 'startDelay', sessions.startDelay, 0, MAX_TIME);
  checkRange('session', 'joinDelay', sessions.joinDelay, 0, MAX_TIME);
  checkRange('branch', 'start', branches.start, 0, MAX_REQUEST_TOKENS);
}

/** Lets NaN, an unknown time, pass. */
function checkRange(
  item: string,
  name: string,
  values: Int32Array | Float64Array,
  min: number,
  max: number,
): void {
  for (let i = 0; i < values.length; i++) {
    if (values[i] < min || values[i] > max) {
      const range = `from ${formatCount(min)} to ${formatCount(max)}`;
      throw new InputError(`${item} ${i}: ${name} must be ${range}, not ${values[i]}`);
    }
  }
}

function checkBranches({ branches: { count, parent, start, shared } }: Trace): void {
  for (let b = 0; b < count; b++) {
    const up = parent[b];
    if (up < -1 || up >= b) fail('branch', b, 'its parent must stand before it');
    if (up < 0 && start[b] > 0) fail('branch', b, 'a root must start at 0');
    if (up >= 0 && start[b] <= start[up]) fail('branch', b, 'it must start after its parent');
    if (up >= 0 && shared[b]) fail('branch', b, 'only a root can be shared');
  }
}

function checkRequests({ sessions, requests, branches }: Trace): void {
  for (let s = 0; s < sessions.count; s++) {
    const last = sessions.firstRequest[s + 1] - 1;
    for (let r = sessions.firstRequest[s]; r <= last; r++) {
      const tokens = requests.promptTokens[r] + requests.outputTokens[r];
      if (tokens > MAX_REQUEST_TOKENS) {
        fail('row', r, `more tokens than the limit of ${formatCount(MAX_REQUEST_TOKENS)}`);
      }
      if (branches.start[requests.branch[r]] > tokens)
        fail('row', r, 'it ends before its branch starts');
      if (Number.isNaN(requests.gapSeconds[r])) fail('row', r, 'gap is missing');
      if ((requests.gapKind[r] === GapKind.end) !== (r === last)) {
        fail('row', r, "gapKind must be end on a session's last row, and on no other");
      }
    }
  }
}

/** A sub-agent stands after its parent, and is awaited after its start, so no wait is circular. */
function checkSubagents(trace: Trace): void {
  const { count, firstRequest, startedBy, awaitedBy } = trace.sessions;
  const owners = sessionOfRequests(trace);
  const depth = new Uint8Array(count);
  for (let s = 0; s < count; s++) {
    const [row, starter, waiter] = [firstRequest[s], startedBy[s], awaitedBy[s]];
    if (starter === -1 && waiter === -1) continue;
    if (starter < 0 || starter >= row) fail('row', row, 'startedByRow must be an earlier row');
    if (waiter !== -1 && (waiter <= starter || owners[waiter] !== owners[starter])) {
      fail('row', row, 'awaitedByRow must be a later row of the session that started it');
    }
    depth[s] = depth[owners[starter]] + 1;
    if (depth[s] > LIMITS.subagentDepth) {
      fail('row', row, `sub-agents nest deeper than the limit of ${LIMITS.subagentDepth}`);
    }
  }
}

function fail(item: string, index: number, cause: string): never {
  throw new InputError(`${item} ${index}: ${cause}`);
}
