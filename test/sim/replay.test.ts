import { describe, expect, test } from 'vitest';
import { TraceBuilder } from '../../src/trace/builder.js';
import { byHand, drafts, inTraceOrder, type Turn, traceOf } from './support.js';

describe('a session', () => {
  const trace = traceOf([
    [
      [100, 5, 10],
      [200, 3, 5000, 'human'],
      [300, 2],
    ],
  ]);

  test('sends each request a gap after the last one finished, and no gap exceeds the cap', () => {
    const { rows, result } = byHand(trace, { concurrency: 1 });
    expect([...rows.arrivedAt]).toEqual([0, 15, 618]);
    expect([...rows.firstTokenAt]).toEqual([1, 16, 619]);
    expect([...rows.finishedAt]).toEqual([5, 18, 620]);
    expect(result).toMatchObject({
      requests: 3,
      makespan: 620,
      busy: 10 / 620,
      prefilling: 3 / 620,
    });
    expect([result.sessionLlmTime.mean, result.sessionTime.mean, result.tpot.max]).toEqual([
      10, 620, 1,
    ]);
  });

  test('hits the full blocks of its last prompt and output', () => {
    const { rows, result } = byHand(trace);
    expect([...rows.gpuHitTokens]).toEqual([0, 96, 192]);
    expect(result.hitRate).toBe(288 / 600);
  });

  test('keeps its cache through a gap so long that the gateway forgets it', () => {
    expect([...byHand(trace, { maxGap: 1e6 }).rows.gpuHitTokens]).toEqual([0, 96, 192]);
  });

  test('is cut at human waits into independent, cold segments', () => {
    const { rows, result } = byHand(trace, { humans: 'cut', concurrency: 1 });
    expect(inTraceOrder(rows, 'gpuHitTokens')).toEqual([0, 96, 0]);
    expect(result).toMatchObject({ sessions: 2, makespan: 20 });
  });

  test('shares only the system prefix with its copies', () => {
    const one = traceOf([[[100, 1]]], { sharedTokens: 40 });
    expect([...byHand(one, { draw: 3, concurrency: 1 }).rows.gpuHitTokens]).toEqual([0, 32, 32]);
  });
});

describe('a sub-agent', () => {
  function withSubagent(
    link: object,
    subagent: Turn[] = [
      [50, 4, 2],
      [70, 4],
    ],
  ) {
    const builder = new TraceBuilder();
    const parent = drafts(builder.fork(-1, 0), [
      [100, 1, 1],
      [110, 1, 1],
      [120, 1],
    ]);
    builder.addSession({ id: 'parent', requests: parent });
    const requests = drafts(builder.fork(-1, 0), subagent);
    builder.addSession({ id: 'child', requests, parent: { startedBy: 0, startDelay: 1, ...link } });
    return builder.finish();
  }

  test('holds up the request that waits for it, and counts towards its root session', () => {
    const { rows, result } = byHand(withSubagent({ awaitedBy: 1, joinDelay: 3 }));
    expect(inTraceOrder(rows, 'arrivedAt')).toEqual([0, 15, 17, 2, 8]);
    expect(result.sessionLlmTime.mean).toBe(11);
  });

  test('may be awaited by a later request', () => {
    const { rows } = byHand(withSubagent({ awaitedBy: 2, joinDelay: 3 }));
    expect(inTraceOrder(rows, 'arrivedAt')).toEqual([0, 2, 15, 2, 8]);
  });

  test('in the background holds up nothing but the end of the root session', () => {
    const { rows, result } = byHand(withSubagent({}));
    expect(inTraceOrder(rows, 'arrivedAt')).toEqual([0, 2, 4, 2, 8]);
    expect(result.sessionTime.mean).toBe(12);
  });

  test('that is rejected lets its parent go on', () => {
    const trace = withSubagent({ awaitedBy: 1 }, [
      [5000, 1, 1],
      [60, 1],
    ]);
    expect(byHand(trace, { maxModelLen: 1000 }).result).toMatchObject({ requests: 3, rejected: 2 });
  });

  test('is rejected with a parent that never gets to start it', () => {
    const { result } = byHand(withSubagent({ awaitedBy: 1 }), { maxModelLen: 100 });
    expect(result).toMatchObject({ requests: 0, rejected: 5, hitRate: 0 });
  });
});

describe('a request that can never fit', () => {
  const trace = traceOf([
    [
      [1000, 10, 1],
      [100_000, 10, 1],
      [2000, 10],
    ],
  ]);

  test('in the pool ends its session, and the warning gives the size that would do', () => {
    const { result, warnings } = byHand(trace, { gpuBlocks: 2048, concurrency: 1 });
    expect(result).toMatchObject({ requests: 1, rejected: 2 });
    expect(warnings).toEqual([expect.stringContaining('fit with --gpu-blocks 6252 (now 2048)')]);
    expect(byHand(trace, { gpuBlocks: 6252 }).result.rejected).toBe(0);
    expect(byHand(trace, { gpuBlocks: 6251 }).result.rejected).toBe(2);
  });

  test("in the model's length does too", () => {
    const { warnings } = byHand(trace, { maxModelLen: 100_009, concurrency: 1 });
    expect(warnings).toEqual([expect.stringContaining('--max-model-len 100010')]);
    expect(byHand(trace, { maxModelLen: 100_010 }).result.rejected).toBe(0);
  });
});

describe('the load', () => {
  const trace = traceOf(
    new Array(40).fill([
      [64, 2, 3],
      [128, 2],
    ]),
    { starts: [30, 10, 500] },
  );

  test('keeps so many root sessions going at once', () => {
    expect(byHand(trace, { concurrency: 4 }).result.makespan).toBe(10 * 7);
  });

  test('starts sessions when they were recorded', () => {
    const arrivedAt = inTraceOrder(byHand(trace, { arrivals: 'recorded' }).rows, 'arrivedAt');
    expect([arrivedAt[0], arrivedAt[2], arrivedAt[4], arrivedAt[6]]).toEqual([30, 10, 500, 0]);
  });

  test('places a session whose first request has no time by its second', () => {
    const builder = new TraceBuilder();
    const requests = drafts(builder.fork(-1, 0), [
      [64, 2, 3],
      [128, 2],
    ]);
    requests[1].arrival = 100;
    builder.addSession({ id: 'late clock', requests });
    expect(byHand(builder.finish(), { arrivals: 'recorded' }).result.requests).toBe(2);
  });

  test('starts sessions at a rate, and measures nine tenths of them', () => {
    const { result } = byHand(trace, { rate: 0.5, draw: 4000 });
    expect(result.requests / result.measuredSeconds).toBeCloseTo(2 * 0.5, 1);
    expect(result.requests / 8000).toBeCloseTo(0.9, 1);
  });

  test('says when sessions start faster than they end', () => {
    const warningsAt = (rate: number) => byHand(trace, { rate, draw: 400, maxNumSeqs: 2 }).warnings;
    expect(warningsAt(0.3)).toEqual([]);
    expect(warningsAt(2)).toEqual([expect.stringContaining('no steady state under policy "vllm"')]);
  });

  test('drops warm-up and drain from drawn sessions', () => {
    const { result, rows, warnings } = byHand(trace, { concurrency: 4, draw: 100 });
    // Sessions go in rounds of 7 s. Session 10 starts with the third, and the 25th is the last.
    expect(result).toMatchObject({
      sessions: 86,
      requests: 184,
      measuredSeconds: 161,
      makespan: 175,
    });
    expect([rows.count, warnings]).toEqual([200, []]);
  });

  test('says when there are too few sessions for what was asked', () => {
    expect(byHand(trace, { concurrency: 50 }).warnings[0]).toContain('only 40 sessions');
    expect(byHand(trace, { concurrency: 50, draw: 60 }).warnings[0]).toContain('no steady state');
  });

  test('refuses settings that contradict each other or the trace', () => {
    expect(() => byHand(trace, { rate: 1, concurrency: 2 })).toThrow('only one of');
    expect(() => byHand(trace, { arrivals: 'recorded', draw: 5 })).toThrow('--draw cannot');
    const untimed = traceOf([[[10, 1]]], { starts: [Number.NaN] });
    expect(() => byHand(untimed, { arrivals: 'recorded' })).toThrow('1 of the 1 sessions lack');
  });
});
