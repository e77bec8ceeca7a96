import { formatCount, formatPercent, formatSeconds } from '../../src/base/text.js';
import { resolveDeployment } from '../../src/hardware/resolve.js';
import { deploymentSettings } from '../../src/hardware/settings.js';
import { percent, prose, range, ratio, seconds, table, times } from './markdown.js';
import {
  evictions,
  hitRate,
  llmTime,
  longestWait,
  type Metric,
  type Runs,
  SETUP,
  type Settings,
  throughput,
  type Workload,
} from './workload.js';
import { CLUSTER_COUNTS, type Trained } from './workloads.js';

const PAPER = { humans: 'cut', maxNumBatchedTokens: 512, draw: 1200 } as const;
const LIGHT = [4, 10];
const HEAVY = [20, 30, 40, 50];
const ABLATED = [30, 40, 50];
const HOST_GIB = [256, 1024];
const EVICTION_ORACLE = 'cachewise-oracle:order=fcfs:queued=newest';

type More = Partial<Settings>;

/** The set-up of the CacheWise paper, on our traces. */
class Replication {
  readonly cachewise: string;
  readonly evictionAlone: string;

  constructor(
    readonly workload: Workload,
    readonly trained: Trained,
  ) {
    this.cachewise = `cachewise:predictor=${trained.clusters.at(-1)}`;
    this.evictionAlone = `eviction=${this.cachewise}`;
  }

  run(spec: string, concurrency: number, more: More = {}): Promise<Runs> {
    return this.workload.run(spec, { ...PAPER, concurrency, ...more });
  }

  /** At each load, `metric` under `base` over `metric` under `spec`. */
  async gains(
    spec: string,
    loads: number[],
    metric = llmTime,
    more: More = {},
    base = 'vllm',
  ): Promise<number[]> {
    const gains = [];
    for (const load of loads) {
      const [before, after] = [await this.run(base, load, more), await this.run(spec, load, more)];
      gains.push(before.over(after, metric).mean);
    }
    return gains;
  }
}

export async function paperSection(workload: Workload, trained: Trained): Promise<string[]> {
  const paper = new Replication(workload, trained);
  return [
    '## The CacheWise paper',
    prose`The set-up is that of CacheWise (arXiv 2606.16824): sessions cut into cold segments at every
      wait for a person (\`--humans cut\`), chunks of ${PAPER.maxNumBatchedTokens} tokens, and
      predictors trained beforehand, here on the development projects. Each run draws
      ${formatCount(PAPER.draw)} segments of ${workload.name}. The paper's figures are second-hand, as
      quoted by the replication in Pwspang/cachewise-coding-traces. Its cache size, its host tier's
      size and its formula for goodput are not known to us, so goodput is left out. Nothing was tuned
      to agree.`,
    await sideBySide(paper),
    '### Where they differ',
    (await explanations(paper)).join('\n'),
    '### Figures 13 to 17 by load',
    await byLoad(paper),
    await tails(paper),
    '### Figure 18: with a host tier',
    await offload(paper),
    '### Figure 19: predictors',
    'How many times lower the mean session LLM time of `cachewise` is than with the global curve:',
    await predictors(paper),
  ];
}

async function sideBySide(paper: Replication): Promise<string> {
  const { cachewise, evictionAlone, trained } = paper;
  const latency = (quantile: 'p50' | 'p90' | 'p99'): Promise<number[]> =>
    paper.gains(cachewise, HEAVY, (result) => result.latency[quantile]);
  const slowness: Metric = (result) => 1 / throughput(result);
  const global = `cachewise:predictor=${trained.global}`;
  const host = { hostCacheGb: HOST_GIB[0] };
  const rows: [string, string, string | [number, number], number[]][] = [
    ['13', 'Session time, N ≤ 10', 'little difference', await paper.gains(cachewise, LIGHT)],
    ['13', 'Session time, N > 10', [2.7, 3.5], await paper.gains(cachewise, HEAVY)],
    [
      '13',
      'The oracle, against CacheWise',
      'close to 1x',
      await paper.gains('cachewise-oracle', HEAVY, llmTime, {}, cachewise),
    ],
    ['14', 'Request throughput', [1.5, 2], await paper.gains(cachewise, HEAVY, slowness)],
    ['14', 'p50 latency', [13, 14], await latency('p50')],
    ['14', 'p90 latency', 'above 1x', await latency('p90')],
    ['14', 'p99 latency', 'below 1x', await latency('p99')],
    ['14b, 17', 'Evicted blocks', [2, 2.6], await paper.gains(cachewise, HEAVY, evictions)],
    [
      '15',
      'Session time, eviction alone, N ≥ 30',
      [1.7, 2],
      await paper.gains(evictionAlone, ABLATED),
    ],
    [
      '16',
      'Session time, scheduling alone, N = 30',
      [1.8, 2.35],
      await paper.gains('prefix', [30]),
    ],
    [
      '16',
      'Session time, scheduling alone, N = 40',
      [1.85, 2.66],
      await paper.gains('prefix', [40]),
    ],
    [
      '17',
      `KV bytes moved, ${HOST_GIB[0]} GiB offload, N = 30`,
      [2, 2.6],
      await paper.gains(cachewise, [30], moved, host),
    ],
    [
      '18',
      `Session time, ${HOST_GIB[0]} GiB offload, N = 30`,
      [1.19, 1.19],
      await paper.gains(cachewise, [30], llmTime, host),
    ],
    [
      '18',
      `Session time, ${formatCount(HOST_GIB[1])} GiB offload, N = 30`,
      [1.19, 1.19],
      await paper.gains(cachewise, [30], llmTime, { hostCacheGb: HOST_GIB[1] }),
    ],
    [
      '19',
      '100 clusters, against the global curve',
      'up to 1.19x',
      await paper.gains(cachewise, ABLATED, llmTime, {}, global),
    ],
  ];
  const lines = rows.map(([figure, what, theirs, ours]) => {
    if (typeof theirs === 'string') return [figure, what, theirs, range(ours), ''];
    const isBelow = Math.max(...ours) < theirs[0];
    const verdict = isBelow ? 'lower' : Math.min(...ours) > theirs[1] ? 'higher' : 'overlaps';
    return [figure, what, range(theirs), range(ours), verdict];
  });
  const note = prose`Each ratio says how many times better CacheWise does than vLLM. N is the number of
    sessions at once: ${HEAVY.join(', ')} unless stated, and a range of ours spans those loads.`;
  return `${note}\n\n${table(['Figure', 'Quantity', 'Paper', 'Ours', 'Ours is'], lines, 2)}`;
}

const moved: Metric = (result) =>
  (result.hostBytesLoaded + result.hostBytesStored) / result.requests;

/** Each gives its evidence, and draws its conclusion only if the evidence bears it out. */
async function explanations(paper: Replication): Promise<string[]> {
  const { cachewise, evictionAlone } = paper;
  const gain = async (spec: string, load: number, more: More = {}): Promise<number> =>
    (await paper.gains(spec, [load], llmTime, more))[0];
  const so = (holds: boolean, conclusion: string): string => (holds ? conclusion : '');
  const { kvTokens, gpuBlocks } = resolveDeployment(deploymentSettings.parse(SETUP));
  const doubled = { gpuBlocks: 2 * gpuBlocks };
  const vllm = await paper.run('vllm', 30);
  const ours = await paper.run(cachewise, 30);
  const prompt = vllm.mean((result) => result.promptTokens / result.requests);
  const [tight, roomy] = [await gain(cachewise, 10), await gain(cachewise, 10, doubled)];
  const [alone, aloneOracle] = [await gain(evictionAlone, 30), await gain(EVICTION_ORACLE, 30)];
  const [aloneEarly, aloneRoomy] = [
    await gain(evictionAlone, 10),
    await gain(evictionAlone, 30, doubled),
  ];
  const wait = vllm.mean((result) => result.queueWait.mean);
  const [oracle] = await paper.gains('cachewise-oracle', [30], llmTime, {}, 'prefix');
  const [small, large] = [
    await paper.run('vllm', 30, { hostCacheGb: HOST_GIB[0] }),
    await paper.run('vllm', 30, { hostCacheGb: HOST_GIB[1] }),
  ];
  const p50 = (runs: Runs): string => formatSeconds(runs.mean((result) => result.latency.p50));
  const prefilling = vllm.mean((result) => result.prefilling);
  return [
    prose`- **Where the gain begins.** The pool holds ${formatCount(kvTokens)} tokens, or
      ${(kvTokens / prompt).toFixed(1)} of the mean prompt that runs here. At N = 10 CacheWise gains
      ${times(tight)}, and with a pool twice as large ${times(roomy)}.
      ${so(roomy < tight, "N counts only against the pool and the prompts, so the paper's loads need not be ours.")}`,
    prose`- **The size of the gain.** At N = 30 \`vllm\` hits ${formatPercent(vllm.mean(hitRate))} of its
      prompt tokens and prefills ${formatPercent(prefilling)} of the time; CacheWise hits
      ${formatPercent(ours.mean(hitRate))}. The median latencies are ${p50(vllm)} and ${p50(ours)}.
      ${so(prefilling > 0.8, 'The baseline is thrashing, so every ratio to it follows the cost of a cold prefill, and with it the lengths of the prompts.')}`,
    prose`- **Eviction alone** gains ${times(alone)} at N = 30, and ${times(aloneOracle)} when told the true
      length of every gap. A request then queues for ${formatSeconds(wait)} on average.
      ${so(aloneOracle < 1.05 * alone, 'So prediction is not what limits it: sessions lose their contexts in the queue, after their tools have returned.')}
      Under less pressure it gains ${times(aloneEarly)} (N = 10) and ${times(aloneRoomy)} (N = 30, twice the pool).
      ${so(Math.max(aloneEarly, aloneRoomy) < 1.7, "Neither reaches the paper's 1.7x, and we cannot account for the rest.")}`,
    prose`- **Predictors.** At N = 30, true durations gain ${times(oracle)} over scheduling alone.
      ${so(oracle < 1.19, "That leaves no room on these traces for the paper's 19% between predictors.")}`,
    prose`- **Offload.** At N = 30 \`vllm\` hits ${formatPercent(small.mean(hitRate))} with ${HOST_GIB[0]} GiB
      of host cache and ${formatPercent(large.mean(hitRate))} with ${formatCount(HOST_GIB[1])} GiB.
      ${so(large.mean(hitRate) > small.mean(hitRate) + 0.1, 'What is left for CacheWise to gain depends on that size, which we do not know for the paper.')}`,
  ];
}

async function byLoad(paper: Replication): Promise<string> {
  const specs = ['infercept', paper.evictionAlone, 'prefix', paper.cachewise, 'cachewise-oracle'];
  const rows = [];
  for (const load of [...LIGHT, ...HEAVY]) {
    const vllm = await paper.run('vllm', load);
    const row = [load, seconds(vllm.of(llmTime))];
    for (const spec of specs) row.push(ratio(vllm.over(await paper.run(spec, load), llmTime)));
    rows.push(row);
  }
  const headings = [
    'N',
    '`vllm`',
    '`infercept`',
    'Eviction alone',
    'Scheduling alone',
    '`cachewise`',
    'Oracle',
  ];
  return `Mean session LLM time, and how many times lower it is:\n\n${table(headings, rows)}`;
}

async function tails(paper: Replication): Promise<string> {
  const rows = [];
  for (const load of [...LIGHT, ...HEAVY]) {
    const [vllm, ours] = [await paper.run('vllm', load), await paper.run(paper.cachewise, load)];
    const latencies = (['p50', 'p90', 'p99'] as const).map(
      (p): Metric =>
        (result) =>
          result.latency[p],
    );
    rows.push([
      load,
      ratio(ours.over(vllm, throughput)),
      ...[evictions, ...latencies].map((metric) => ratio(vllm.over(ours, metric))),
      [vllm, ours].map((runs) => formatSeconds(runs.mean(longestWait))).join(' → '),
    ]);
  }
  const headings = [
    'N',
    'Throughput',
    'Evictions',
    'p50 latency',
    'p90 latency',
    'p99 latency',
    'Longest wait',
  ];
  return `How many times better \`cachewise\` does than \`vllm\`:\n\n${table(headings, rows)}`;
}

async function offload(paper: Replication): Promise<string> {
  const rows = [];
  for (const hostCacheGb of [0, ...HOST_GIB]) {
    const vllm = await paper.run('vllm', 30, { hostCacheGb });
    const row = [
      `${formatCount(hostCacheGb)} GiB`,
      percent(vllm.of(hitRate)),
      seconds(vllm.of(llmTime)),
    ];
    for (const spec of [paper.evictionAlone, 'prefix', paper.cachewise]) {
      row.push(ratio(vllm.over(await paper.run(spec, 30, { hostCacheGb }), llmTime)));
    }
    rows.push(row);
  }
  const headings = [
    'Host tier, N = 30',
    '`vllm` hit rate',
    '`vllm` time',
    'Eviction alone',
    'Scheduling alone',
    '`cachewise`',
  ];
  return table(headings, rows);
}

async function predictors(paper: Replication): Promise<string> {
  const { global, tool, clusters } = paper.trained;
  const specs = [tool, ...clusters].map((predictor) => `cachewise:predictor=${predictor}`);
  const rows = [];
  for (const load of ABLATED) {
    const base = await paper.run(`cachewise:predictor=${global}`, load);
    const row: (string | number)[] = [load];
    for (const spec of [...specs, 'cachewise-oracle']) {
      row.push(ratio(base.over(await paper.run(spec, load), llmTime)));
    }
    rows.push(row);
  }
  return table(['N', 'Tool name', ...CLUSTER_COUNTS.map((k) => `${k} clusters`), 'Oracle'], rows);
}
