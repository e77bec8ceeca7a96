import { Random } from '../../src/base/random.js';
import { GapHistory } from '../../src/predict/history.js';
import { TraceBuilder } from '../../src/trace/builder.js';

/** Each call is written as its tool's name, then its arguments. */
export function factsOf(...calls: string[]) {
  const parsed = calls.map((call) => {
    const [name, ...args] = call.split(' ');
    return { name, args: args.join(' ') };
  });
  return new GapHistory().factsFor(parsed, false);
}

export function request(seconds, calls = [], more = {}) {
  const gap = { kind: calls.length > 0 ? 'tool' : 'human', seconds };
  return { branch: 0, promptTokens: 100, outputTokens: 10, gap, calls, ...more };
}

export function newBuilder() {
  const builder = new TraceBuilder();
  builder.fork(-1, 0);
  return builder;
}

/**
 * Sessions in which each predictor has something to add: `Read` is quick, `Bash` depends on its
 * command, and `Deploy` on whether the session as a whole is slow.
 */
export function layeredTrace(sessions = 60, projects = 3) {
  const random = new Random(7);
  const builder = newBuilder();
  for (let s = 0; s < sessions; s++) {
    const kinds = [
      ['Read', '.ts', 0.05],
      ['Bash', 'git status', 0.3],
      ['Bash', 'npm test', 20],
      ['Deploy', '', s % 2 === 0 ? 1 : 900],
    ];
    const requests = Array.from({ length: 50 }, () => {
      const [name, args, typical] = kinds[random.below(kinds.length)];
      return request(typical * Math.exp(0.2 * random.normal()), [{ name, args }]);
    });
    const project = `p${s % projects}`;
    builder.addSession({ id: `s${s}`, project, requests: [...requests, request(0)] });
  }
  return builder.finish();
}
