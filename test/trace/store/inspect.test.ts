import { expect, test } from 'vitest';
import { DEFAULT_CONCURRENCY } from '../../../src/base/defaults.js';
import { formatInspection } from '../../../src/report/terminal/inspect.js';
import { TraceBuilder } from '../../../src/trace/builder.js';
import { inspectTrace } from '../../../src/trace/index.js';
import { spreadOf } from '../../../src/trace/stats/spread.js';
import { arrivalOrder, closedLoopTimeline } from '../../../src/trace/stats/timeline.js';
import { randomTrace, readLines } from './support.js';

/** Names each token of a request by the branch that owns it and its position. */
function tokensOf({ requests, branches }, r) {
  const length = requests.promptTokens[r] + requests.outputTokens[r];
  return Array.from({ length }, (_, position) => {
    let owner = requests.branch[r];
    while (branches.start[owner] > position) owner = branches.parent[owner];
    return owner * 2 ** 16 + position;
  });
}

/** The prompt tokens that a plain LRU cache of single tokens hits. */
function lruHits(trace, order, size) {
  const cache = new Set();
  let hits = 0;
  for (const r of order) {
    const tokens = tokensOf(trace, r);
    hits += tokens.slice(0, trace.requests.promptTokens[r]).filter((t) => cache.has(t)).length;
    for (const token of tokens.reverse()) {
      cache.delete(token);
      cache.add(token);
    }
    for (const token of cache) if (cache.size > size) cache.delete(token);
  }
  return hits;
}

test('one pass gives the hit rate that a token-by-token cache of each size has', () => {
  let sizesThatBind = 0;
  for (let seed = 0; seed < 20; seed++) {
    const trace = randomTrace(seed, 600);
    const { hitRateByCacheSize, idealHitRate, promptTokens } = inspectTrace(trace, {
      concurrency: 3,
    });
    const order = arrivalOrder(closedLoopTimeline(trace, 3, 600));
    for (const { tokens, hitRate } of hitRateByCacheSize.points) {
      expect(hitRate, `seed ${seed}, ${tokens}`).toBe(lruHits(trace, order, tokens) / promptTokens);
      if (hitRate < idealHitRate) sizesThatBind++;
    }
    expect(idealHitRate).toBe(lruHits(trace, order, Number.POSITIVE_INFINITY) / promptTokens);
    expect(hitRateByCacheSize.points.at(-1).hitRate).toBe(idealHitRate);
  }
  expect(sizesThatBind).toBeGreaterThan(50);
});

test('a session that forks at each of 100,000 requests is summarised', () => {
  const builder = new TraceBuilder();
  let branch = -1;
  const requests = Array.from({ length: 100_000 }, (_, i) => {
    branch = builder.fork(branch, 10 * i);
    return { branch, promptTokens: 10 * (i + 1), outputTokens: 3 };
  });
  builder.addSession({ id: 'deep', requests });
  expect(inspectTrace(builder.finish()).append).toMatchObject({ mean: 10, max: 10 });
});

const line = (session, promptTokens, arrival, more = {}) => ({
  session,
  promptTokens,
  outputTokens: 0,
  arrival,
  latency: 10,
  ...more,
});

test('the load is that of a run, unless one is given', async () => {
  const summary = inspectTrace(await readLines(line('a', 100, 0)));
  expect(summary.hitRateByCacheSize.concurrency).toBe(DEFAULT_CONCURRENCY);
});

test('counts, gaps and timeouts of a known trace', async () => {
  const summary = inspectTrace(
    await readLines(
      line('a', 100, 0, { tools: ['Bash'], cachedTokens: 0 }),
      line('a', 200, 14, { tools: ['Task'], cachedTokens: 90 }),
      line('helper', 50, 25, { parent: 'a', tools: ['Read', 'Bash'] }),
      line('a', 300, 40),
      line('a', 100, 1050, { keptTokens: 50 }),
    ),
  );
  expect(summary).toMatchObject({
    sessions: 2,
    requests: 5,
    promptTokens: 750,
    toolCalls: 4,
    subagents: 1,
    subagentRequests: 1,
    subagentToolCalls: 2,
    shrinks: 1,
    compactions: 1,
    idealHitRate: 350 / 750,
    recordedHitRate: 90 / 300,
    toolGap: { count: 2, mean: 5, max: 6 },
    humanGap: { count: 1, max: 1000 },
    activity: null,
  });
  expect(summary.tools[0]).toMatchObject({ name: 'Bash', calls: 2, seconds: { count: 1, p50: 4 } });
  const hitsWithin = (limit) =>
    summary.hitRateByTimeout.find(({ seconds }) => seconds === limit).hitRate * 750;
  expect([2, 5, 20, 600, 1200].map(hitsWithin)).toEqual([0, 100, 300, 300, 350]);
  expect(JSON.parse(JSON.stringify(summary))).toEqual(summary);
});

test('sessions take seats in turn, and wait for their sub-agents', async () => {
  const trace = await readLines(
    line('a', 1, null, { gap: 2 }),
    line('helper', 1, null, { parent: 'a', startDelay: 1, joinDelay: 3 }),
    line('a', 2, null),
    line('b', 1, null, { gap: 999 }),
    line('b', 2, null),
    line('c', 1, null),
  );
  expect([...closedLoopTimeline(trace, 2, 5).arrival]).toEqual([0, 24, 11, 0, 15, 25]);
});

test("activity counts each user's live sessions by the hour", async () => {
  const [kim, lee] = [{ user: 'kim' }, { user: 'lee' }];
  const trace = await readLines(
    line('a', 1, 0, kim),
    line('a', 2, 3590),
    line('b', 1, 100, kim),
    line('c', 1, 86_395, lee),
  );
  expect(inspectTrace(trace).activity).toMatchObject({
    groupedBy: 'user',
    developers: 2,
    activeHours: 3,
    activeDays: 3,
    sessionHours: expect.closeTo((610 + 10 + 10 + 10) / 3600, 9),
    sessionsPerActiveHour: { max: 630 / 3600 },
  });
});

test('activity survives requests and sessions without a time or a user', async () => {
  const trace = await readLines(
    line('a', 1, null, { user: 'kim', gap: 5 }),
    line('a', 2, 100, { gap: 20 }),
    line('a', 3, null),
    line('untimed', 1, null, { user: 'lee' }),
    line('nobody', 1, 0),
  );
  expect(inspectTrace(trace).activity).toMatchObject({ developers: 1, sessionHours: 55 / 3600 });
});

test('histogram bins adjoin and hold the values that they claim', () => {
  const values = [0, 0, 0.0004, 0.5, 1, 10, 999, 1000, 1e9];
  const { histogram } = spreadOf(Float64Array.from(values));
  for (const [i, { from, to, count }] of histogram.entries()) {
    expect(from).toBe(histogram[i - 1]?.to ?? 0);
    expect(count).toBe(values.filter((value) => value >= from && value < to).length);
  }
  expect(histogram.at(-1).to).toBeGreaterThan(1e9);
  expect(spreadOf(new Float64Array(0)).histogram).toEqual([]);
});

test('many tools with hostile names stay bounded, and text in a terminal', async () => {
  const tools = Array.from({ length: 500 }, (_, i) => `\u001b[31m${'x'.repeat(90)}${i}`);
  const summary = inspectTrace(await readLines(line('a', 1, 0, { tools })));
  expect(summary.tools).toHaveLength(21);
  expect(summary.tools[20]).toMatchObject({ name: '(other)', calls: 480 });
  const text = formatInspection(summary);
  expect(text).not.toContain('\u001b');
  expect(Math.max(...text.split('\n').map(({ length }) => length))).toBeLessThanOrEqual(100);
});
