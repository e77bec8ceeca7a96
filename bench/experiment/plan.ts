/**
 * Times a plan, and checks its ranges against seeds that it did not use.
 * Usage: tsx bench/experiment/plan.ts TRACE [options of kvsim plan]
 */
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { formatTable } from '../../src/base/table.js';
import { isNarrow } from '../../src/experiment/plan/capacity.js';
import type { Plan } from '../../src/experiment/plan/result.js';
import { sweep } from '../../src/experiment/sweep/sweep.js';
import { readTrace } from '../../src/trace/read.js';

const FRESH = { seed: 1001, seeds: 10 };

const [path, ...options] = process.argv.slice(2);
if (!path) throw new Error('name a trace');
const cli = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const policies = options.includes('--policy') ? [] : ['--policy', 'vllm,cachewise,keepwarm'];

const startedAt = performance.now();
const json = execFileSync(
  process.execPath,
  [cli, 'plan', path, ...policies, ...options, '--json'],
  { maxBuffer: 2 ** 28 },
);
console.log(
  `The plan took ${((performance.now() - startedAt) / 1000).toFixed(1)} s, reading included.\n`,
);

const plan: Plan = JSON.parse(json.toString());
const trace = await readTrace(path);
const boundsOn = (wanted: string): string[] =>
  plan.objectives
    .filter(({ metric }) => metric === wanted)
    .map(({ percentile, seconds }) => `p${percentile}=${seconds}`);

const rows: string[][] = [];
for (const {
  label,
  settings,
  draw,
  maxSessions,
  maxSessionsLow: low,
  maxSessionsHigh: high,
} of plan.candidates) {
  if (low === 0) continue;
  const concurrency = [low, Math.ceil(1.5 * high)];
  const fresh = {
    ...settings,
    ...FRESH,
    draw,
    concurrency,
    ttft: boundsOn('ttft'),
    tpot: boundsOn('tpot'),
  };
  const [atLow, beyond] = (await sweep(trace, fresh)).points;
  rows.push([
    label,
    `${maxSessions}`,
    `${low}–${high}`,
    isNarrow({ low, high }) ? 'yes' : 'NO',
    `${draw}`,
    `${atLow.seedsMet}/${atLow.seeds}`,
    `${beyond.seeds - beyond.seedsMet}/${beyond.seeds}`,
  ]);
}
const headings = [
  '',
  'sessions',
  'range',
  'within 30%\nor one',
  'draw',
  'fresh seeds that\nmeet at the low end',
  'that miss at 1.5 ×\nthe high end',
];
console.log(formatTable(headings, rows));
