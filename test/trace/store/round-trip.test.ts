import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { inspectTrace, readTrace, writeTrace } from '../../../src/trace/index.js';
import { checkTrace } from '../../../src/trace/store/check.js';
import { scratchFolder } from '../../support/cli.js';
import { lacksShared, sharedPath } from '../../support/needs.js';
import { contentOf, randomTrace } from './support.js';

async function stored(trace, name) {
  const path = join(scratchFolder(), name);
  await writeTrace(trace, path);
  return readTrace(path);
}

test.each(['t.arrow', 't.jsonl', 't.jsonl.gz', 'T.ARROW.GZ'])(
  '%s keeps all of any trace',
  async (name) => {
    for (let seed = 0; seed < 40; seed++) {
      const trace = randomTrace(seed);
      expect(contentOf(await stored(trace, name))).toEqual(contentOf(trace));
    }
  },
);

test('an Arrow file and a JSONL file can be read together', async () => {
  const paths = ['a.arrow', 'b.jsonl'].map((name) => join(scratchFolder(), name));
  const traces = [randomTrace(1), randomTrace(2)];
  for (const [i, path] of paths.entries()) await writeTrace(traces[i], path);
  const both = await readTrace(paths);
  checkTrace(both);
  const [a, b] = traces.map((trace) => inspectTrace(trace));
  expect(inspectTrace(both)).toMatchObject({
    promptTokens: a.promptTokens + b.promptTokens,
    subagents: a.subagents + b.subagents,
    synthetic: true,
  });
});

/** Far quicker to compare than large columns are. */
function asText(trace) {
  const sorted = (value) => Object.entries(value).sort(([a], [b]) => a.localeCompare(b));
  return JSON.stringify(contentOf(trace), (_, value) => {
    if (ArrayBuffer.isView(value)) return String(value);
    return value?.constructor === Object ? sorted(value) : value;
  });
}

describe.skipIf(lacksShared('traces'))('recorded traces', () => {
  const sources = ['claude-code/project-3', 'codex', 'tracelab', 'weka/samples', 'mooncake'];
  test.each(sources)('%s is the same from its source, Arrow and JSONL', async (source) => {
    const trace = await readTrace(sharedPath('traces', source));
    for (const name of ['t.arrow', 't.jsonl']) {
      const copy = await stored(trace, name);
      expect(asText(copy) === asText(trace), name).toBe(true);
    }
  });
});
