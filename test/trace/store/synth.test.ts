import { expect, test } from 'vitest';
import { quantile } from '../../../src/base/distribution.js';
import { GapKind, inspectTrace, synthesizeTrace } from '../../../src/trace/index.js';
import { checkTrace } from '../../../src/trace/store/check.js';

test("medians at TraceLab's size are within 20% of the published ones", () => {
  const trace = synthesizeTrace({ requests: 357_000 });
  checkTrace(trace);
  const { sessions, requests, calls } = trace;
  const summary = inspectTrace(trace);
  const median = (values) => quantile(Float64Array.from(values), 0.5);
  const promptsOf = (s) =>
    requests.gapKind
      .subarray(sessions.firstRequest[s], sessions.firstRequest[s + 1])
      .filter((kind) => kind !== GapKind.tool).length;
  const topLevel = [...sessions.id.keys()].filter((s) => sessions.startedBy[s] < 0);
  // Where two figures are published, they are those of Claude Code and of Codex.
  const medians = {
    context: [summary.context.p50, 126_000, 116_000],
    append: [summary.append.p50, 857, 886],
    output: [summary.output.p50, 252, 184],
    humanWait: [summary.humanGap.p50, 86],
    toolTime: [median(calls.seconds), 0.285],
    shellTime: [summary.tools[0].seconds.p50, 0.85],
    callsPerRequest: [
      median(requests.branch.map((_, r) => requests.firstCall[r + 1] - requests.firstCall[r])),
      1,
    ],
    promptsPerSession: [median(topLevel.map(promptsOf)), 1],
  };
  for (const [name, [ours, ...published]] of Object.entries(medians)) {
    for (const figure of published) expect(Math.abs(ours / figure - 1), name).toBeLessThan(0.2);
  }
  expect(summary).toMatchObject({ requests: 357_000, synthetic: true });
  expect(summary.compactions).toBeGreaterThan(0);
  const subagents = sessions.awaitedBy.filter((_, s) => sessions.startedBy[s] >= 0);
  expect(new Set(subagents.map(Math.sign))).toEqual(new Set([-1, 1]));
});

test('the seed alone decides the trace', () => {
  const sizes = (seed) => synthesizeTrace({ sessions: 5, seed }).requests.promptTokens;
  expect(sizes(7)).toEqual(sizes(7));
  expect(sizes(7)).not.toEqual(sizes(8));
});

test.each([256, 4096, 131_072])('no request outgrows a context of %d', (maxContext) => {
  const trace = synthesizeTrace({
    sessions: 20,
    maxContext,
    minSessionRequests: 90,
    maxSessionRequests: 90,
  });
  checkTrace(trace);
  const { promptTokens, outputTokens } = trace.requests;
  const longest = Math.max(...promptTokens.map((prompt, r) => prompt + outputTokens[r]));
  expect(longest).toBeLessThanOrEqual(maxContext);
  expect(longest).toBeGreaterThan(maxContext * 0.9);
  expect(inspectTrace(trace).requestsPerSession).toMatchObject({ p90: 90, max: 90 });
});

test.each([
  [{ sessions: 0 }, /--sessions must be/],
  [{ minSessionRequests: 9, maxSessionRequests: 8 }, /must not be above/],
  [{ sessions: 100_000, minSessionRequests: 1000 }, /limit of 20 million requests/],
])('refuses %j', (settings, message) => {
  expect(() => synthesizeTrace(settings)).toThrow(message);
});
