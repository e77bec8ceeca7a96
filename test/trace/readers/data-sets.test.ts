import { describe, expect, test } from 'vitest';
import { readTrace } from '../../../src/trace/read.js';
import {
  cachewiseEvents,
  mooncakeRows,
  replayCsv,
  tracelabRow,
  wekaConversation,
  wekaRequest,
} from './records.js';
import {
  fileWith,
  gapsOf,
  promptsOf,
  read,
  readFolder,
  sessionsOf,
  sharedTokens,
} from './support.js';

describe('Mooncake', () => {
  test('two copies of a file are warned of', async () => {
    const { warnings } = await readFolder({ a: mooncakeRows, b: mooncakeRows });
    expect(warnings.join()).toContain(`Counted ${mooncakeRows.length} sessions twice`);
  });

  test('ids give the content, the last partial block included', async () => {
    const trace = await read(mooncakeRows);
    expect([sharedTokens(trace, 0, 1), sharedTokens(trace, 0, 2)]).toEqual([1024, 1100]);
    expect([...trace.requests.arrival]).toEqual([0, 1.5, 3]);
  });

  test('files number their ids apart', async () => {
    expect(sharedTokens(await readFolder({ a: mooncakeRows, b: mooncakeRows }), 0, 3)).toBe(0);
  });

  test('the block size is inferred, or given', async () => {
    const rows = [
      [1, 2, 3],
      [1, 2, 4],
    ].map((hash_ids) => ({ input_length: 47, output_length: 1, hash_ids }));
    expect(sharedTokens(await read(rows), 0, 1)).toBe(32);
    expect(sharedTokens(await read(rows, { hashBlockSize: 20 }), 0, 1)).toBe(40);
    expect((await read(rows, { hashBlockSize: 4 })).warnings.join()).toContain('too few hash ids');
    await expect(read([...rows, mooncakeRows[0]])).rejects.toThrow(
      /:3: no block size .*--hash-block-size/,
    );
  });

  test("Bailian's times are seconds", async () => {
    const trace = await read(mooncakeRows.map((row, chat_id) => ({ ...row, chat_id })));
    expect(trace.requests.arrival[1]).toBe(1500);
  });

  test("the authors' generated file is marked", async () => {
    expect((await readTrace(fileWith(mooncakeRows, 'synthetic_trace.jsonl'))).synthetic).toBe(true);
  });
});

describe('WEKA', () => {
  const requests = [
    wekaRequest(0, [1, 2, 3, 4]),
    wekaRequest(9, [1, 2, 3, 4, 5], { think_time: 7, stop: 'end_turn' }),
    wekaRequest(71, [1, 2, 3, 6, 7], { think_time: 60, stop: '', api_time: undefined, out: 100 }),
    wekaRequest(81, [1, 2, 3, 6, 7, 8], { think_time: 500, input_types: ['text'] }),
  ];

  test('ids are local, and only the stated prefix is shared between conversations', async () => {
    const trace = await read([
      wekaConversation('a', requests),
      wekaConversation('b', requests.slice(1)),
    ]);
    const pairs = [
      [0, 1],
      [1, 2],
      [2, 3],
      [1, 4],
    ];
    expect(pairs.map(([a, b]) => sharedTokens(trace, a, b))).toEqual([256, 192, 320, 128]);
  });

  test('think_time counts only after a timed request, and the last request looks like the others', async () => {
    const trace = await read([wekaConversation('a', requests)]);
    expect(gapsOf(trace)).toEqual([
      ['tool', 7],
      ['human', 60],
      ['tool', 6],
      ['end', 0],
    ]);
    expect(sessionsOf(trace)[0].requests.map(({ calls }) => calls.length)).toEqual([1, 0, 1, 1]);
  });

  test("a completed sub-agent's t is its finish", async () => {
    const agent = {
      t: 43,
      type: 'subagent',
      status: 'completed',
      duration_ms: 40_000,
      requests: [wekaRequest(0, [9], { api_time: 39, stop: 'end_turn' })],
    };
    const entries = [requests[0], agent, wekaRequest(45, [1, 2, 3, 4, 5], { think_time: 43 })];
    const trace = await read([wekaConversation('a', entries)]);
    expect(sessionsOf(trace)[1]).toMatchObject({
      startedBy: 0,
      startDelay: 1,
      awaitedBy: 1,
      joinDelay: 3,
    });
    expect(gapsOf(trace)[0]).toEqual(['tool', 3]);
  });

  test('an indented file of one conversation reads the same, and counts once beside the collection', async () => {
    const conversation = wekaConversation('a', requests);
    const indented = JSON.stringify(conversation, null, 2);
    expect(await read(indented)).toEqual(await read([conversation]));
    expect((await readFolder({ all: [conversation], one: indented })).sessions.count).toBe(1);
  });
});

describe("TraceLab's rows", () => {
  test('are grouped and ordered, and repeats are told from new sessions', async () => {
    const trace = await read([
      tracelabRow(1, 1100, 10),
      tracelabRow(0, 500, 0, { session_id: 'other' }),
      tracelabRow(0, 1000, 0),
      tracelabRow(0, 1000, 0),
      tracelabRow(0, 700, 99, { round_id: 'again' }),
    ]);
    expect(promptsOf(trace)).toEqual([[1000, 1100], [500], [700]]);
    expect(gapsOf(trace)[0]).toEqual(['tool', 8]);
    expect(trace.warnings).toHaveLength(2);
  });

  test('a command skeleton becomes the arguments', async () => {
    const tools = [{ tool_name: 'Bash', command_skeleton: 'git push' }];
    const [{ requests }] = sessionsOf(await read([tracelabRow(0, 1000, 0, { tools })]));
    expect(requests[0].calls).toEqual([['Bash', 'git push', Number.NaN]]);
  });
});

test("CacheWise's events are grouped by message, in each session apart", async () => {
  const events = JSON.stringify(cachewiseEvents, null, 2);
  const trace = await readFolder({
    'project_001/session_0001/events.json': events,
    'project_002/session_0001/events.json': events,
  });
  expect(sessionsOf(trace).map(({ project }) => project)).toEqual(['project_001', 'project_002']);
  expect(sessionsOf(trace)[1].requests).toEqual([
    { prompt: 1000, output: 80, gap: ['tool', 7], calls: [['Bash', '', 7]] },
    { prompt: 1200, output: 40, gap: ['human', 100], calls: [] },
    { prompt: 1300, output: 60, gap: ['end', 0], calls: [] },
  ]);
});

describe("TraceLab's CSV", () => {
  test('keeps prefix_len tokens, and gives every round a call', async () => {
    const trace = await read(replayCsv);
    expect(promptsOf(trace)).toEqual([[12_000, 13_050, 6200], [9000]]);
    expect([
      sharedTokens(trace, 0, 1),
      sharedTokens(trace, 1, 2),
      sharedTokens(trace, 0, 3),
    ]).toEqual([12_250, 5000, 0]);
    expect(gapsOf(trace)).toEqual([
      ['tool', 1.5005],
      ['tool', 20],
      ['end', 0],
    ]);
    expect([...trace.requests.firstCall]).toEqual([0, 1, 2, 3, 4]);
    expect(trace.requests.arrival[3]).toBe(2.5);
  });

  const [header, ...rows] = replayCsv.trim().split('\n');
  test.each([
    ['id for session_id', replayCsv.replace('session_id', 'id')],
    [
      'a title and spelled-out names',
      `My "runs\n\n${replayCsv.replace('round_idx', ' Round Idx ')}`,
    ],
    ['semicolons and decimal commas', replayCsv.replaceAll(',', ';').replaceAll('.', ',')],
    ['units in cells', replayCsv.replace('20000', '20000 ms')],
    ['tabs', replayCsv.replaceAll(',', '\t')],
    ['thousands', replayCsv.replace('12000', '"12,000"').replace('1500.5', '"1,500.5"')],
    [
      'rows out of order, empty rows and the header again',
      [header, rows[1], ',,,', rows[2], header, rows[0], '', rows[3]].join('\n'),
    ],
  ])('reads the same with %s', async (_, text) => {
    expect(await read(text)).toEqual(await read(replayCsv));
  });

  test.each([
    [replayCsv.replace('prefix_len', 'kept'), ':1: the column prefix_len is missing'],
    [replayCsv.replace('800', '-8'), ':3: input_len must be a whole number'],
    [replayCsv.replace('a,1,', 'a,0,'), ':3: session a has round_idx 0 twice'],
    [replayCsv.replace(',20000,0', ''), ":3: has 5 of the header's 7 columns"],
    [
      replayCsv.replaceAll(',', ';').replace(/\.\d+/g, '').replace('20000', '20.000'),
      ':3: tool_wait_after_ms "20.000" may be',
    ],
    [`${header}\n`, 'holds no requests'],
  ])('names the cause: %#', async (text, message) => {
    await expect(read(text)).rejects.toThrow(message);
  });

  test('rows of units and totals are no sessions', async () => {
    const trace = await read([header, ',,tokens,,,ms,ms', ...rows, 'Total,3,1,2,3,4,5'].join('\n'));
    expect(trace.requests).toEqual((await read(replayCsv)).requests);
    expect(trace.warnings.join()).toContain('2 rows of units or totals');
  });

  test('a cut-off last line is skipped and counted', async () => {
    const trace = await read(`${replayCsv}b,1,90`);
    expect(trace.requests.count).toBe(4);
    expect(trace.warnings.join()).toContain('1 cut-off last line');
  });
});
