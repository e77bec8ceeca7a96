import { describe, expect, test } from 'vitest';
import { claude } from './records.js';
import { gapsOf, promptsOf, read, readFolder, sessionsOf, sharedTokens } from './support.js';

const { prompt, result, call, reply, progress } = claude;
const unfinished = { stop_reason: null };

describe('requests', () => {
  test('three lines of one message are one request, with the largest output count', async () => {
    const line = (output_tokens) => {
      const input = {
        input_tokens: 2,
        cache_read_input_tokens: 15_030,
        cache_creation_input_tokens: 8655,
      };
      return reply(1, 'a', 0, { message: { ...unfinished, usage: { ...input, output_tokens } } });
    };
    const [{ requests }] = sessionsOf(await read([prompt(0), line(1), line(1), line(400)]));
    expect(requests).toMatchObject([{ prompt: 23_687, output: 400 }]);
  });

  test('an unfinished count is estimated from the text, within the growth of the prompt', async () => {
    const early = {
      content: [{ type: 'text', text: 'x'.repeat(1000) }],
      output: 2,
      message: unfinished,
    };
    const trace = await read([
      ...[prompt(0), reply(1, 'a', 1000, early), prompt(2), reply(3, 'b', 1100, early)],
      ...[prompt(4), reply(5, 'c', 5000, { ...early, message: {} })],
    ]);
    expect([...trace.requests.outputTokens]).toEqual([100, 340, 2]);
    expect([...trace.requests.loggedOutputTokens]).toEqual([2, 2, 2]);
    expect(trace.warnings.join()).toContain('2 requests (66.7%)');
  });

  test.each([undefined, 'same'])('an endpoint whose message id is always %s', async (id) => {
    const trace = await read([
      prompt(0),
      reply(1, id, 0, { output: 0 }),
      reply(2, id, 1000, { content: [call(undefined)] }),
      result(5, undefined),
      reply(6, id, 1200),
      reply(7, id, 1200),
    ]);
    expect(sessionsOf(trace)[0].requests).toMatchObject([
      { prompt: 1000, gap: ['tool', 3], calls: [['Bash', 'npm test', 3]] },
      { prompt: 1200 },
    ]);
  });

  test("the client's own messages, repeats and replies without usage are counted, not replayed", async () => {
    const first = reply(1, 'a', 1000, { uuid: 'u1' });
    const synthetic = reply(2, 'b', 0, { message: { model: '<synthetic>' } });
    const trace = await read([prompt(0), first, first, synthetic, prompt(3), reply(4, 'c', 0)]);
    expect(promptsOf(trace)).toEqual([[1000]]);
    expect(trace.warnings.join()).toMatch(
      /1 repeated record.*1 request without.*1 message that the client/,
    );
  });
});

describe('gaps', () => {
  test('run from the end of a reply to the last input, with calls paired by id', async () => {
    const trace = await read([
      prompt(0),
      reply(5, 'a', 1000, { content: [call('slow')] }),
      reply(6, 'a', 1000, { content: [call('quick', 'Read', { file_path: '/a/b.ts' })] }),
      result(6.5, 'quick'),
      result(16, 'slow'),
      reply(30, 'b', 1200),
      prompt(90),
      reply(95, 'c', 1300, { content: [call('last')] }),
    ]);
    const [{ requests }] = sessionsOf(trace);
    expect(gapsOf(trace)).toEqual([
      ['tool', 10],
      ['human', 60],
      ['end', 0],
    ]);
    expect(requests[0].calls).toEqual([
      ['Bash', 'npm test', 11],
      ['Read', '.ts', 0.5],
    ]);
    expect(requests[2].calls).toHaveLength(1);
  });

  test('a result written before its call belongs to the gap after that call', async () => {
    const trace = await read([
      ...[prompt(0), reply(1, 'a', 1000, { content: [call('x')] }), result(2, 'x')],
      ...[result(21, 'y'), reply(20, 'b', 1100, { content: [call('y')] }), reply(40, 'c', 1200)],
    ]);
    expect(gapsOf(trace)).toEqual([
      ['tool', 1],
      ['tool', 1],
      ['end', 0],
    ]);
  });

  test.each([
    ['a question to the user', 'AskUserQuestion', [result(31, 'x')], ['human', 30]],
    ['an interruption', 'Bash', [result(3, 'x'), prompt(41)], ['human', 40]],
    ['a message typed while the tool ran', 'Bash', [result(9, 'x'), prompt(9.01)], ['tool', 8.01]],
    ['a notification', 'Bash', [result(2, 'x'), prompt(21, '<task-notification>')], ['tool', 20]],
    [
      'a compaction',
      'Bash',
      [result(3, 'x'), prompt(70, 'So far', { isCompactSummary: true })],
      ['tool', 2],
    ],
    ['a clock that steps back', 'Bash', [result(0.5, 'x')], ['tool', 0]],
  ])('%s', async (_, tool, between, gap) => {
    const first = reply(1, 'a', 1000, { content: [call('x', tool)] });
    expect(gapsOf(await read([prompt(0), first, ...between, reply(99, 'b', 1100)]))[0]).toEqual(
      gap,
    );
  });
});

describe('sub-agents', () => {
  const launch = [prompt(0), reply(10, 'a', 9000, { content: [call('task', 'Agent', {})] })];
  const done = [result(61, 'task', { toolUseResult: { agentId: 'g' } }), reply(70, 'b', 9500)];
  const work = [
    prompt(11),
    reply(20, 'g1', 2000, { content: [call('x')] }),
    result(23, 'x'),
    reply(60, 'g2', 2300),
  ];
  const ownLog = work.map((record) => ({ ...record, isSidechain: true, agentId: 'g' }));
  const shown = work.slice(0, 3).map((record) => progress('g', 'task', record));

  test('a log of its own and the progress records are one sub-agent, whose time is in no delay', async () => {
    const trace = await readFolder({
      'shop/main.jsonl': [...launch, ...shown, ...done],
      'shop/main/subagents/agent-g.jsonl': ownLog,
    });
    expect(promptsOf(trace)).toEqual([
      [9000, 9500],
      [2000, 2300],
    ]);
    expect(sessionsOf(trace)[1]).toMatchObject({
      project: 'shop',
      startedBy: 0,
      startDelay: 1,
      awaitedBy: 1,
      joinDelay: 1,
    });
    expect([gapsOf(trace, 0)[0], gapsOf(trace, 1)[0]]).toEqual([
      ['tool', 1],
      ['tool', 3],
    ]);
  });

  test('the answer that progress records omit is not waited for', async () => {
    const trace = await read([...launch, ...shown, ...done]);
    expect(sessionsOf(trace)[1]).toMatchObject({ awaitedBy: 1, joinDelay: 3 });
  });

  test('early clients link a sub-agent by parentUuid alone', async () => {
    const inline = work.map((record, i) => ({
      ...record,
      isSidechain: true,
      uuid: `u${i}`,
      parentUuid: i ? `u${i - 1}` : null,
    }));
    const trace = await read([...launch, ...inline, result(61, 'task'), reply(70, 'b', 9500)]);
    expect(sessionsOf(trace)[1]).toMatchObject({ startedBy: 0, awaitedBy: 1, requests: [{}, {}] });
  });

  test.each([
    ['a person speaks next', prompt(100), -1, ['human', 85]],
    ['its notification wakes the parent', prompt(62, '<task-notification>'), 2, ['tool', 2]],
  ])('in the background, when %s', async (_, next, awaitedBy, gap) => {
    const launched = result(10.5, 'task', { toolUseResult: { agentId: 'g', isAsync: true } });
    const trace = await readFolder({
      'main.jsonl': [...launch, launched, reply(15, 'b', 9100), next, reply(110, 'c', 9200)],
      'agent-g.jsonl': ownLog,
    });
    expect(sessionsOf(trace)[1]).toMatchObject({ startedBy: 0, awaitedBy });
    expect(gapsOf(trace)[1]).toEqual(gap);
  });

  test("the quicker of two does not wait out the slower one's time", async () => {
    const agent = (id, end) =>
      [prompt(10), reply(end, id, 2000)].map((record) => progress(id, id, record));
    const trace = await read([
      ...[prompt(0), reply(10, 'a', 9000, { content: [call('p', 'Task'), call('q', 'Task')] })],
      ...[
        ...agent('p', 20),
        result(20, 'p'),
        ...agent('q', 300),
        result(300, 'q'),
        reply(310, 'b', 9500),
      ],
    ]);
    expect([...trace.sessions.joinDelay]).toEqual([0, 0, 0]);
    expect([...trace.sessions.awaitedBy]).toEqual([-1, 1, 1]);
    expect(gapsOf(trace)[0]).toEqual(['tool', 0]);
  });

  test('stream-json output names only the call', async () => {
    const inline = work.map((record) => ({ ...record, parent_tool_use_id: 'task' }));
    const trace = await read([...launch, ...inline, result(61, 'task'), reply(70, 'b', 9500)]);
    expect(sessionsOf(trace)[1]).toMatchObject({ startedBy: 0, awaitedBy: 1, requests: [{}, {}] });
  });

  test('either log alone says what it lacks', async () => {
    expect((await read(ownLog)).warnings.join()).toContain('1 sub-agent as independent');
    expect((await read([...launch, ...done])).warnings.join()).toContain(
      '1 sub-agent as tool time',
    );
  });
});

describe('several files', () => {
  const history = [prompt(0), reply(1, 'a', 1000), prompt(5), reply(6, 'b', 1100)];
  const resumed = (records) => records.map((record) => ({ ...record, sessionId: 'next' }));

  test('a resumed session goes on where its original stops', async () => {
    const trace = await readFolder({
      '1.jsonl': resumed([...history, prompt(506), reply(510, 'c', 1200)]),
      '2.jsonl': history,
    });
    expect(promptsOf(trace)).toEqual([[1000, 1100, 1200]]);
    expect(gapsOf(trace)[1]).toEqual(['human', 500]);
    expect(trace.warnings).toEqual(['Skipped 2 requests copied from another log']);
  });

  test('a fork shares the context that it copied', async () => {
    const trace = await readFolder({
      '1.jsonl': history,
      '2.jsonl': resumed([
        ...history.slice(0, 2),
        prompt(8),
        reply(9, 'c', 1500),
        prompt(10),
        reply(11, 'd', 1600),
      ]),
    });
    expect(promptsOf(trace)).toEqual([
      [1000, 1100],
      [1500, 1600],
    ]);
    expect(sharedTokens(trace, 1, 2)).toBe(1050);
  });

  test('ids that restart in each session are not copies', async () => {
    const session = (start) => [
      prompt(start),
      reply(start + 1, '', 1000, { message: { id: 'msg_00001' } }),
    ];
    expect(promptsOf(await readFolder({ a: session(0), b: session(7) }))).toEqual([[1000], [1000]]);
  });

  test('logs joined into one stream stay apart, and a linked change of id does not split', async () => {
    const first = [prompt(0), reply(1, 'a', 1000, { uuid: 'u' })];
    const second = (parentUuid) =>
      resumed([prompt(5, 'Next', { parentUuid }), reply(6, 'b', 1100)]);
    expect(promptsOf(await read([...first, ...second(null)]))).toEqual([[1000], [1100]]);
    expect(promptsOf(await read([...first, ...second('u')]))).toEqual([[1000, 1100]]);
  });

  test('sessions share the prefix that their first requests found cached', async () => {
    const session = (id, cached) => [prompt(0), reply(1, id, 90_000, { cached })];
    const trace = await readFolder({
      a: session('a', 0),
      b: session('b', 14_000),
      c: session('c', 80_000),
    });
    expect([sharedTokens(trace, 0, 1), sharedTokens(trace, 1, 2)]).toEqual([14_000, 14_000]);
  });
});
