/** A sweep on two threads against one. Usage: tsx bench/experiment/sweep.ts [ROUNDS] */
import { isDeepStrictEqual } from 'node:util';
import { formatTable } from '../../src/base/table.js';
import { sweep } from '../../src/experiment/sweep/sweep.js';
import { synthesizeTrace } from '../../src/trace/synth/synthesize.js';

const ROUNDS = Number(process.argv[2] ?? 5);
const TARGET = 1.7;

const trace = synthesizeTrace({ sessions: 300, seed: 1 });
const grid = {
  policy: ['vllm', 'cachewise', 'keepwarm'],
  concurrency: [4, 8, 16, 32],
  draw: 700,
  seeds: 6,
};

async function timed(workers: number): Promise<{ wall: number; cpu: number; rows: unknown }> {
  const [startedAt, cpuBefore] = [performance.now(), process.cpuUsage()];
  const { rows } = await sweep(trace, { ...grid, workers });
  const { user, system } = process.cpuUsage(cpuBefore);
  return { wall: (performance.now() - startedAt) / 1000, cpu: (user + system) / 1e6, rows };
}

const rounds: number[][] = [];
for (let round = 0; round < ROUNDS; round++) {
  const [one, two] = [await timed(1), await timed(2)];
  if (!isDeepStrictEqual(one.rows, two.rows)) throw new Error('the rows differ');
  rounds.push([
    one.wall,
    one.cpu,
    two.wall,
    two.cpu,
    one.wall / two.wall,
    two.cpu / two.wall / (one.cpu / one.wall),
  ]);
}
const headings = [
  'one thread\nwall s',
  'CPU s',
  'two threads\nwall s',
  'CPU s',
  'speed-up',
  'ratio of\ncores in use',
];
console.log(
  formatTable(
    headings,
    rounds.map((row) => row.map((value) => value.toFixed(2))),
    0,
  ),
);
const median = rounds.map((row) => row[4]).sort((a, b) => a - b)[(ROUNDS - 1) >> 1];
console.log(`\nMedian speed-up ${median.toFixed(2)} (target ${TARGET}), with identical rows.`);
