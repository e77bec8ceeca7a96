import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { Bench } from 'tinybench';
import type { Simulation } from '../../src/sim/result.js';

const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/** The time of all of this process's threads, the compiler's and the collector's included. */
function cpuMilliseconds(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

/** The median of several runs, after a third as many to warm up. */
export function requestsPerCpuSecond(run: () => Simulation, iterations: number): number {
  let requests = 0;
  const warmupIterations = Math.ceil(iterations / 3);
  const options = { time: 0, iterations, warmupTime: 0, warmupIterations };
  const bench = new Bench({ ...options, now: cpuMilliseconds, throws: true });
  const task = (): void => {
    requests = run().rows.count;
  };
  const [{ result }] = bench.add('run', task, { async: false }).runSync();
  if (result.state !== 'completed') throw new Error(`the benchmark ended as ${result.state}`);
  return requests / (result.latency.p50 / 1000);
}

export interface ProcessCost {
  wallSeconds: number;
  cpuSeconds: number;
  peakMegabytes: number;
}

const REPORT_USAGE = `import { writeSync } from 'node:fs';
  process.on('exit', () => writeSync(3, JSON.stringify(process.resourceUsage())));`;

/** The whole `kvsim` process, start-up included: the run with the median wall time. */
export function commandCost(args: string[], runs: number): ProcessCost {
  const hook = `data:text/javascript,${encodeURIComponent(REPORT_USAGE)}`;
  const costs = Array.from({ length: runs }, () => {
    const startedAt = performance.now();
    const child = spawnSync(process.execPath, ['--import', hook, CLI, ...args], {
      stdio: ['ignore', 'ignore', 'pipe', 'pipe'],
    });
    const wallSeconds = (performance.now() - startedAt) / 1000;
    if (child.status !== 0) throw new Error(`kvsim ${args[0]} failed: ${child.stderr}`);
    const usage: NodeJS.ResourceUsage = JSON.parse(String(child.output[3]));
    const cpuSeconds = (usage.userCPUTime + usage.systemCPUTime) / 1e6;
    return { wallSeconds, cpuSeconds, peakMegabytes: (usage.maxRSS * 1024) / 1e6 };
  });
  return costs.sort((a, b) => a.wallSeconds - b.wallSeconds)[runs >> 1];
}
