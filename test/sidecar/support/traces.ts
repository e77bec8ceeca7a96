import { Random } from '../../../src/base/random.js';
import { TraceBuilder } from '../../../src/trace/builder.js';

const SYSTEM_TOKENS = 512;

/** Twelve growing sessions with a common system prompt, tool calls, a compaction and sub-agents. */
export function scriptedTrace() {
  const random = new Random(5);
  const builder = new TraceBuilder();
  const system = builder.systemPrefix('agent');
  const turnsOf = (count, arrival) => {
    let branch = builder.fork(system, SYSTEM_TOKENS);
    let tokens = 3000 + random.below(2000);
    return Array.from({ length: count }, (_, turn) => {
      tokens += 300 + random.below(400);
      if (turn === 7) [branch, tokens] = [builder.fork(system, SYSTEM_TOKENS), 2000];
      const isHuman = random.next() < 0.15;
      return {
        branch,
        promptTokens: tokens,
        outputTokens: 20 + random.below(60),
        arrival: turn === 0 ? arrival : undefined,
        calls: isHuman ? [] : [{ name: 'Bash', args: 'npm test' }],
        gap: {
          kind: isHuman ? 'human' : 'tool',
          seconds: 0.05 + random.exponential(isHuman ? 20 : 0.5),
        } as const,
      };
    });
  };
  for (let i = 0; i < 12; i++) {
    const first = builder.addSession({ id: `s${i}`, requests: turnsOf(i % 4 ? 6 : 9, i * 0.37) });
    if (i % 6 > 0) continue;
    const parent = {
      startedBy: first + 1,
      startDelay: 0.011,
      awaitedBy: first + 2,
      joinDelay: 0.02,
    };
    builder.addSession({ id: `s${i}-sub`, parent, requests: turnsOf(2, undefined) });
  }
  return builder.finish({ synthetic: true });
}
