import { describe, expect, test } from 'vitest';
import { InputError } from '../../../src/base/errors.js';
import { GapKind, inspectTrace, stringAt } from '../../../src/trace/index.js';
import { contentOf, readLines } from './support.js';

const line = (session, promptTokens, more = {}) => ({
  session,
  promptTokens,
  outputTokens: 10,
  ...more,
});
const at = (arrival, latency, tools = []) => ({ arrival, latency, tools });

describe('lines written by hand', () => {
  test('need only a session, sizes and gaps', async () => {
    const trace = await readLines(line('a', 100, { gap: 2 }), line('b', 50), line('a', 200));
    expect(contentOf(trace).sessions.id).toEqual(['a', 'b']);
    expect([...trace.requests.gapSeconds]).toEqual([2, 0, 0]);
    expect([...trace.requests.gapKind]).toEqual([GapKind.tool, GapKind.end, GapKind.end]);
    expect(inspectTrace(trace).idealHitRate).toBe(110 / 350);
    expect(trace.warnings).toEqual([]);
  });

  test('keep no text of arguments that are JSON in a string', async () => {
    const args = JSON.stringify({ file_path: 'a.ts', content: 'hunter2' });
    const { calls, strings } = await readLines(
      line('a', 100, { tools: [{ name: 'Write', args }] }),
    );
    expect(stringAt(strings, calls.args[0])).toBe('.ts');
  });

  test('that go on after the end of their session are pointed out', async () => {
    const trace = await readLines(line('a', 100, { gap: 1, gapKind: 'end' }), line('a', 200));
    expect(trace.warnings).toEqual(['Went on past 1 line with the gapKind end']);
  });

  test('may spell keys and values as other logs do', async () => {
    const clean = await readLines(
      line('7', 100, { arrival: 60, latency: 2, tools: [{ name: 'Bash' }] }),
      line('7', 200, { arrival: 65 }),
    );
    const other = await readLines(
      {
        Session_ID: 7,
        prompt_tokens: '100',
        completion_tokens: 10,
        arrival: '1970-01-01T00:01:00Z',
        finish: '1970-01-01 01:01:02+01:00',
        tools: ['Bash'],
        gap: null,
      },
      line(7, 200, { ARRIVAL: 65 }),
    );
    expect(contentOf(other)).toEqual(contentOf(clean));
  });

  test('a gap is the slowest tool, and a line without tools waits for a person', async () => {
    const tools = [{ name: 'a', seconds: 3 }, { name: 'b', seconds: 8 }, 'c'];
    const { requests } = await readLines(
      line('a', 1, { tools }),
      line('a', 20, { gap: 60 }),
      line('a', 40),
    );
    expect([...requests.gapSeconds]).toEqual([8, 60, 0]);
    expect([...requests.gapKind]).toEqual([GapKind.tool, GapKind.human, GapKind.end]);
  });

  test('keptTokens and systemTokens say what is shared', async () => {
    const trace = await readLines(
      line('a', 100, { systemTokens: 30, gap: 1 }),
      line('a', 200, { keptTokens: 50 }),
      line('b', 100),
      line('c', 100, { client: 'another' }),
    );
    expect(inspectTrace(trace).idealHitRate).toBe((50 + 30) / 500);
  });

  test('a sub-agent without times belongs to the parent line above it', async () => {
    const gap = { gap: 1 };
    const { sessions } = await readLines(
      line('a', 10, gap),
      line('a', 30, gap),
      line('helper', 10, { parent: 'a' }),
      line('a', 50),
    );
    expect([sessions.startedBy[1], sessions.awaitedBy[1]]).toEqual([1, 2]);
  });

  test('arguments given as an object are summarised', async () => {
    const tools = [{ name: 'Write', args: { file_path: '/x/a.ts', content: 'private' } }];
    expect(contentOf(await readLines(line('a', 1, { tools }))).calls.args).toEqual(['.ts']);
  });
});

describe("a gateway's recording", () => {
  test('is put in order, and its gaps and tool times come from the clock', async () => {
    const trace = await readLines(
      line('a', 300, at(100, 1)),
      line('a', 100, {
        ...at(0, 2, ['Bash']),
        ttft: 0.5,
        cachedTokens: 0,
        replica: 'w1',
        held: 0.1,
      }),
      line('b', 100, at(1, 1)),
      line('a', 200, at(7, 3)),
    );
    expect([...trace.requests.promptTokens]).toEqual([100, 200, 300, 100]);
    expect([...trace.requests.gapSeconds]).toEqual([5, 90, 0, 0]);
    expect([...trace.requests.gapKind.subarray(0, 2)]).toEqual([GapKind.tool, GapKind.human]);
    expect([trace.calls.seconds[0], trace.requests.ttft[0]]).toEqual([5, 0.5]);
    expect(trace.warnings).toEqual([]);
  });

  test("takes sub-agents' own time out of the gap that waits for them", async () => {
    const trace = await readLines(
      line('quick', 10, { ...at(3, 5), parent: 'a' }),
      line('slow', 10, { ...at(3, 20), parent: 'a' }),
      line('background', 10, { ...at(2.5, 99), parent: 'a' }),
      line('a', 10, at(0, 2, ['Task', 'Task', 'Task'])),
      line('a', 90, at(25, 1)),
    );
    expect(contentOf(trace).sessions).toMatchObject({
      id: ['a', 'quick', 'slow', 'background'],
      startedBy: Int32Array.of(-1, 0, 0, 0),
      startDelay: Float64Array.of(0, 1, 1, 0.5),
      awaitedBy: Int32Array.of(-1, 1, 1, -1),
      joinDelay: Float64Array.of(0, 2, 2, 0),
    });
    expect(trace.requests.gapSeconds[0]).toBe(3);
  });

  test('survives crashes, and keeps appended runs apart', async () => {
    const run = [{ kvsim: 1 }, line('a', 100, at(0, 1)), '{"session":"a","promptTok'];
    const trace = await readLines(...run, '', ...run);
    expect([trace.sessions.count, trace.requests.count]).toEqual([2, 2]);
    expect(trace.warnings).toEqual([expect.stringMatching(/^Skipped 2 lines .*trace\.jsonl:3\)$/)]);
  });
});

test.each([
  [[line('a', 1, { gap_ms: 5 })], /unknown field "gap_ms"/],
  [[line('a', 1), line('a', 20)], /1 gap without recorded times/],
  [[line('a', 1, { arrival: 0 }), line('a', 20, { arrival: 9 })], /model's time in 1 gap/],
  [[line('a', 1, at(0, 9)), line('a', 20, at(1, 1))], /1 request .*overlapped/],
  [[{ newBranch: 0 }, line('a', 1, { branch: 0 }), line('a', 20, { branch: 0 })], /1 gap without/],
  [[line('a', 0), line('a', 20)], /Skipped 1 request with no prompt/],
  [[line('a', 5, { cachedTokens: 900 })], /cachedTokens above promptTokens/],
  [[line('a', 1, { parent: 'gone' })], /1 sub-agent without a recorded parent/],
  [[{ kvsim: 1, requests: 3 }, line('a', 1)], /2 requests fewer/],
])('says what it repairs or leaves out: %j', async (lines, warning) => {
  expect((await readLines(...lines)).warnings).toEqual([expect.stringMatching(warning)]);
});

const root = { newBranch: 0 };
const nested = Array.from({ length: 70 }, (_, i) =>
  line(`s${i}`, 1, i ? { parent: `s${i - 1}` } : {}),
);

test.each([
  [[{ kvsim: 2, formats: 7 }], /:1: written in trace format version 2, .* upgrade kvsim$/],
  [[line('a', 1), { session: 'a', promptTokens: 5 }], /:2: outputTokens is missing$/],
  [[line('a', -1)], /:1: promptTokens must be a whole number/],
  [[line('a', 2 ** 26)], /:1: .*over the limit/],
  [[line(2 ** 60, 1)], /:1: session must be a name in quotes/],
  [[line('a', 1, { prompt_tokens: 2 })], /:1: promptTokens is given twice/],
  [[line('a', 1, { gap: -1 })], /:1: gap must be/],
  [[line('a', 1, { gapKind: 'lunch' })], /:1: gapKind must be tool, human or end/],
  [[line('a', 1, { arrival: 1.7e12 })], /:1: arrival must be in seconds/],
  [[line('a', 1, { arrival: 5, finish: 4 })], /:1: finish is before arrival/],
  [[line('a', 1, { tools: [7] })], /:1: each of tools must be/],
  [[line('a', 1, { parent: 'b' }), line('b', 1, { parent: 'a' })], /:1: .*form a circle/],
  [[line('a', 1), line('b', 1, { parent: 'a', startedBy: 1 })], /:2: .*its parent has 1 request/],
  [[line('a', 1), line('b', 1, { parent: 'a', awaitedBy: 0 })], /:2: .*must be above startedBy/],
  [nested, /:66: .*deeper than the limit of 64/],
  [[line('a', 1, { branch: 3 })], /:1: no earlier newBranch line defines branch 3/],
  [[root, root], /:2: branch 0 is defined twice/],
  [[root, { newBranch: 1, from: 0, start: 0 }], /:2: start must be above 0/],
  [[root, line('a', 1, { branch: 0 }), line('a', 2)], /:3: either all lines/],
  [[root, line('a', 1, { branch: 0, gapKind: 'end' }), line('a', 2)], /:3: .*already ended/],
])('refuses bad lines by file, line and cause: %#', async (lines, message) => {
  const error = await readLines(...lines).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(InputError);
  expect(error.message).toMatch(new RegExp(`trace\\.jsonl${message.source}`));
});

test.each(['kvsim', 'newBranch'])(
  'a request with "%s" on its line is refused, not dropped',
  (key) => {
    const request = { session: 'a', promptTokens: 100, outputTokens: 5 };
    return expect(readLines({ ...request, [key]: 1 }, request)).rejects.toThrow(
      /:1: .*line of its own/,
    );
  },
);
