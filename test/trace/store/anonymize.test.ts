import { expect, test } from 'vitest';
import { anonymizeTrace } from '../../../src/trace/index.js';
import { encodeArrow } from '../../../src/trace/store/arrow-write.js';
import { encodeJsonl } from '../../../src/trace/store/jsonl-write.js';
import { skeletonOf } from '../../../src/trace/store/skeleton.js';
import { contentOf, readLines } from './support.js';

test.each([
  ['cd /home/kim/acme && go test ./billing timeout=60000', 'cd && go test timeout=60000'],
  ['ACME_ENV=… npm run build | tail -5', 'npm run build | tail'],
  ['npm run deploy-acme', 'npm run'],
  ['./acme/release.sh test', '…'],
  ['/opt/acme/bin/python3 -m pytest --acme', 'python3 -m pytest'],
  ['.ts limit=100', '.ts limit=100'],
  ['.acme', '…'],
  ['wiki.acme.example', '…'],
  ['skill=acme-release run_in_background=true', 'run_in_background=true'],
])('the skeleton of %s', (args, skeleton) => {
  expect(skeletonOf(args)).toBe(skeleton);
});

test('leaves no name, path or date in either format, and changes no size or delay', async () => {
  const who = {
    project: '/home/acme',
    user: 'acme-kim',
    outputTokens: 5,
    latency: 1,
    acme_field: 1,
  };
  const tools = [
    { name: 'mcp__acme__query', args: 'acme' },
    { name: 'Bash', args: 'git push acme' },
  ];
  const trace = await readLines(
    { kvsim: 1, warnings: ['Skipped 1 line (first: /home/acme/log.jsonl:3)'] },
    { ...who, session: 'acme-1', promptTokens: 10, arrival: 1_760_000_000.25, tools },
    { ...who, session: 'acme-1', promptTokens: 30, arrival: 1_760_000_009.5 },
    { ...who, session: 'acme-2', promptTokens: 20, arrival: 1_760_000_003, parent: 'acme-1' },
  );
  const shared = anonymizeTrace(trace);
  expect([...encodeJsonl(shared)].join('')).not.toMatch(/acme|\/|17600/);
  expect(Buffer.from(encodeArrow(shared)).includes('acme')).toBe(false);
  const before = contentOf(trace);
  expect(contentOf(shared)).toEqual({
    ...before,
    sessions: {
      ...before.sessions,
      id: ['session-1', 'session-2'],
      project: ['project-1', 'project-1'],
      user: ['user-1', 'user-1'],
    },
    requests: { ...before.requests, arrival: Float64Array.of(0, 9.25, 2.75) },
    calls: { ...before.calls, name: ['tool-1', 'Bash'], args: ['…', 'git push'] },
    warnings: ['Skipped 1 line', 'Ignored the unknown field "…"'],
  });
});
