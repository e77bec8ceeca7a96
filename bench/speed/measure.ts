import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { Bench } from 'tinybench';
import type { Simulation } from '../../src/sim/result.js';

export const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/** The time of all of this process's threads, the compiler's and the collector's included. */
function cpuMilliseconds(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

export interface Speed {
  median: number;
  /** Others on the same machine can only slow a run, so this one shows best what the code costs. */
  fastest: number;
}

/** Over several runs, after a third as many to warm up. */
export function requestsPerCpuSecond(run: () => Simulation, iterations: number): Speed {
  let requests = 0;
  const warmupIterations = Math.ceil(iterations / 3);
  const options = { time: 0, iterations, warmupTime: 0, warmupIterations };
  const bench = new Bench({ ...options, now: cpuMilliseconds, throws: true });
  const task = (): void => {
    requests = run().rows.count;
  };
  const [{ result }] = bench.add('run', task, { async: false }).runSync();
  if (result.state !== 'completed') throw new Error(`the benchmark ended as ${result.state}`);
  const { p50, min } = result.latency;
  return { median: (1000 * requests) / p50, fastest: (1000 * requests) / min };
}

/** The median ratio of CPU time per request. The two take turns, so that both meet the same noise. */
export function costRatio(run: () => Simulation, base: () => Simulation, rounds: number): number {
  const costOf = (job: () => Simulation): number => {
    const startedAt = cpuMilliseconds();
    const { count } = job().rows;
    return (cpuMilliseconds() - startedAt) / count;
  };
  const ratios = Array.from({ length: rounds }, () => costOf(run) / costOf(base));
  return ratios.sort((a, b) => a - b)[rounds >> 1];
}

export interface ProcessCost {
  wallSeconds: number;
  cpuSeconds: number;
  peakMegabytes: number;
}

const REPORT_USAGE = `import { writeSync } from 'node:fs';
  process.on('exit', () => writeSync(3, JSON.stringify(process.resourceUsage())));`;

/** A whole Node process, start-up included: the run with the median wall time. */
export function processCost(args: string[], runs: number): ProcessCost {
  const hook = `data:text/javascript,${encodeURIComponent(REPORT_USAGE)}`;
  const costs = Array.from({ length: runs }, () => {
    const startedAt = performance.now();
    const child = spawnSync(process.execPath, ['--import', hook, ...args], {
      stdio: ['ignore', 'ignore', 'pipe', 'pipe'],
    });
    const wallSeconds = (performance.now() - startedAt) / 1000;
    if (child.status !== 0) throw new Error(`${args.join(' ')} failed: ${child.stderr}`);
    const usage: NodeJS.ResourceUsage = JSON.parse(String(child.output[3]));
    const cpuSeconds = (usage.userCPUTime + usage.systemCPUTime) / 1e6;
    return { wallSeconds, cpuSeconds, peakMegabytes: (usage.maxRSS * 1024) / 1e6 };
  });
  return costs.sort((a, b) => a.wallSeconds - b.wallSeconds)[runs >> 1];
}
