import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Random } from '../../../src/base/random.js';
import { TraceBuilder } from '../../../src/trace/builder.js';
import { stringAt } from '../../../src/trace/model.js';
import { readTrace } from '../../../src/trace/read.js';
import { scratchFolder } from '../../support/cli.js';

const TEXTS = ['', 'a', 'a#1', 'Bash', 'go test', 'ünï 🙂', 'line\nbreak "quoted"', '__proto__'];

/** A small trace that uses every corner of the model: any tree, repeated ids, unknown times. */
export function randomTrace(seed, maxTokens = 40) {
  const random = new Random(seed);
  const builder = new TraceBuilder();
  const text = () => TEXTS[random.below(TEXTS.length)];
  const time = () => (random.below(3) === 0 ? Number.NaN : random.next() * 100);
  const branches = [{ index: builder.systemPrefix('client'), start: 0 }];
  for (let i = random.below(25); i > 0; i--) {
    const start = random.below(maxTokens);
    const from = random.below(2) ? branches.at(-1) : branches[random.below(branches.length)];
    branches.push({ index: builder.fork(from.index, start), start });
  }
  const request = () => {
    const { index, start } = branches[random.below(branches.length)];
    return {
      branch: index,
      promptTokens: start + 1 + random.below(maxTokens),
      outputTokens: random.below(maxTokens / 4),
      loggedOutputTokens: random.below(5),
      gap: { kind: random.below(2) ? 'tool' : 'human', seconds: random.next() * 100 },
      calls: Array.from({ length: random.below(3) }, () => ({
        name: text(),
        args: text(),
        seconds: time(),
      })),
      arrival: time() - 50,
      ttft: time(),
      latency: time(),
      cachedTokens: random.below(9) - 1,
      held: time(),
      replica: text(),
    };
  };
  const added = [];
  for (let i = 1 + random.below(8); i > 0; i--) {
    const above = added[random.below(2 * added.length)];
    const startedBy = above && above.first + random.below(above.count);
    const canWait = above && startedBy + 1 < above.first + above.count && random.below(2);
    const parent = above && {
      startedBy,
      startDelay: random.next(),
      awaitedBy: canWait ? above.first + above.count - 1 : -1,
      joinDelay: random.next(),
    };
    const requests = Array.from({ length: 1 + random.below(6) }, request);
    const first = builder.addSession({
      id: text(),
      project: text(),
      user: text(),
      parent,
      requests,
    });
    added.push({ first, count: requests.length });
  }
  return builder.finish({
    formats: ['x', 'y'],
    synthetic: seed % 2 === 0,
    warnings: ['Did 2 things'],
  });
}

/** With strings in place of their indices, whose order means nothing. */
export function contentOf({ strings, sessions, requests, calls, ...rest }) {
  const texts = (column) => Array.from(column, (index) => stringAt(strings, index));
  const { id, project, user } = sessions;
  return {
    ...rest,
    requests: { ...requests, replica: texts(requests.replica) },
    sessions: { ...sessions, id: texts(id), project: texts(project), user: texts(user) },
    calls: { ...calls, name: texts(calls.name), args: texts(calls.args) },
  };
}

export function fileWith(content, name = 'trace.jsonl') {
  const path = join(scratchFolder(), name);
  writeFileSync(path, content);
  return path;
}

/** Objects become JSON; strings are written as they are. */
export function readLines(...lines) {
  const text = lines.map((line) => (typeof line === 'string' ? line : JSON.stringify(line)));
  return readTrace(fileWith(`${text.join('\n')}\n`));
}
