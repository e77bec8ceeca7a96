import { describe, expect, test } from 'vitest';
import { codex } from './records.js';
import { at, gapsOf, promptsOf, read, readFolder, sessionsOf, sharedTokens } from './support.js';

const { meta, prompt, text, call, result, count, record, usage } = codex;

describe('usage layouts', () => {
  const usageRecord = (seconds, last) =>
    record(seconds, 'token_usage_record', { response_id: `resp-${last}`, usage: usage(last) });
  const layouts = {
    'both counts': (...given) => [count(...given)],
    'repeated counts': (...given) => [count(...given), count(...given)],
    'the running sum alone': (seconds, _, total) => [count(seconds, undefined, total)],
    "the request's own alone": (seconds, last) => [count(seconds, last), count(seconds, last)],
    'bare counts': (seconds, last) => [
      record(seconds, 'event_msg', { type: 'token_count', ...usage(last) }),
    ],
    'a nested message': (...given) => [
      record(given[0], 'event_msg', { msg: count(...given).payload }),
    ],
    'usage records': (seconds, last) => [usageRecord(seconds, last)],
    'a record, then a count': (...given) => [
      usageRecord(...given),
      count(...given),
      count(...given),
    ],
    'a count, then a record': (...given) => [count(...given), usageRecord(...given)],
  };

  test.each(Object.entries(layouts))('%s, before or after the results', async (_, report) => {
    const start = [
      meta(0, 't'),
      prompt(0),
      record(0, 'event_msg', { type: 'token_count', info: null }),
      call(4, 'c'),
    ];
    const end = [text(20), ...report(20, [1200, 30], [2200, 80])];
    const before = [...report(4, [1000, 50], [1000, 50]), result(11, 'c')];
    const after = [result(11, 'c'), ...report(11, [1000, 50], [1000, 50])];
    for (const middle of [before, after]) {
      expect(sessionsOf(await read([...start, ...middle, ...end]))[0].requests).toEqual([
        { prompt: 1000, output: 50, gap: ['tool', 7], calls: [['exec_command', 'go test', 7]] },
        { prompt: 1200, output: 30, gap: ['end', 0], calls: [] },
      ]);
    }
  });
});

describe('forks and sub-agents', () => {
  const history = [
    ...[prompt(0), call(2, 'c1'), count(2, [1000, 10], [1000, 10]), result(3, 'c1')],
    ...[call(5, 'c2'), count(5, [1100, 10], [2100, 20]), result(6, 'c2')],
    ...[call(8, 'c3', 'wait_agent'), count(8, [1200, 10], [3300, 30])],
  ];
  const parent = [meta(0, 'parent'), ...history];
  const own = [prompt(9), text(50), count(50, [1300, 10], [4600, 40])];
  const restamped = history.map((line) => ({ ...line, timestamp: at(9) }));
  const spawned = { source: { subagent: { thread_spawn: { parent_thread_id: 'parent' } } } };

  describe.each([{ forked_from_id: 'parent' }, spawned])('linked by %j', (link) => {
    test.each([
      ['old', history],
      ['new', restamped],
    ])('a copy with %s times counts once', async (_, copy) => {
      const trace = await readFolder({
        a: [meta(9, 'fork', link), meta(9, 'parent'), ...copy, ...own],
        b: parent,
      });
      expect(promptsOf(trace)).toEqual([[1000, 1100, 1200], [1300]]);
      expect(trace.calls.count).toBe(3);
      expect(sharedTokens(trace, 2, 3)).toBe(1210);
    });
  });

  test("waiting for a sub-agent leaves its model's time out", async () => {
    const trace = await readFolder({
      a: [...parent, result(51, 'c3'), text(55), count(55, [1400, 10], [4700, 40])],
      b: [meta(9, 'child', spawned), prompt(9), text(50), count(50, [700, 10], [700, 10])],
    });
    expect(sessionsOf(trace)[1]).toMatchObject({
      startedBy: 2,
      startDelay: 1,
      awaitedBy: 3,
      joinDelay: 1,
    });
    expect(gapsOf(trace)[2]).toEqual(['tool', 2]);
  });

  test("a sub-agent's next task is started by the request that gave it", async () => {
    const trace = await readFolder({
      a: [
        ...parent,
        result(51, 'c3'),
        call(90, 'c4', 'send_input'),
        count(90, [1400, 10], [4700, 40]),
      ],
      b: [
        ...[meta(9, 'child', spawned), prompt(9), text(50), count(50, [700, 10], [700, 10])],
        ...[prompt(91), text(95), count(95, [800, 10], [1500, 20])],
      ],
    });
    expect(sessionsOf(trace)[2]).toMatchObject({ startedBy: 3, startDelay: 1 });
    expect(sharedTokens(trace, 4, 5)).toBe(710);
  });

  test('two forks of an absent parent hold its history once, and say so', async () => {
    const fork = (id) => [meta(9, id, { forked_from_id: 'parent' }), ...restamped, ...own];
    const trace = await readFolder({ a: fork('a'), b: fork('b') });
    expect(promptsOf(trace)).toEqual([[1000, 1100, 1200, 1300], [1300]]);
    expect(trace.warnings.join()).toContain('3 requests copied from a log that was not read');
  });

  test('unrelated threads with equal counts all count, in one stream too', async () => {
    const trace = await read([...parent, meta(0, 'other'), ...history]);
    expect(trace.requests.count).toBe(6);
    expect(trace.sessions.count).toBe(2);
  });

  test('an archived copy counts once, and a date is not a project', async () => {
    const trace = await readFolder({
      'archived_sessions/a': parent,
      'sessions/2026/01/05/a': parent,
    });
    expect(sessionsOf(trace)).toMatchObject([{ id: 'parent', project: 'shop' }]);
  });
});

test('an interrupted reply keeps its calls and is no request', async () => {
  const trace = await read([
    ...[meta(0, 't'), prompt(0), call(2, 'a'), count(2, [1000, 10], [1000, 10]), result(3, 'a')],
    ...[call(5, 'b'), result(6, 'b'), prompt(62), text(70), count(70, [1200, 10], [2200, 20])],
  ]);
  expect(gapsOf(trace)).toEqual([
    ['human', 60],
    ['end', 0],
  ]);
  expect([...trace.requests.firstCall]).toEqual([0, 2, 2]);
});
