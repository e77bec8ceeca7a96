import { formatTable } from '../../base/table.js';
import {
  formatCompact,
  formatCount,
  formatPercent,
  formatSeconds,
  plural,
  printable,
} from '../../base/text.js';
import type { Comparison } from '../../sim/comparison.js';
import type { RunResult } from '../../sim/result.js';

/** More replicas than this are shown as a range. */
const MAX_REPLICA_ROWS = 16;

export function formatComparison(comparison: Comparison): string {
  const { deployment, results } = comparison;
  return [
    describeSetup(comparison),
    policyTable(results),
    deployment.hostBlocks > 0 && hostTable(results),
    deployment.replicas > 1 && replicaTable(results),
    notes(results),
  ]
    .filter(Boolean)
    .join('\n\n');
}

function describeSetup({ config, deployment, trace, results: [first] }: Comparison): string {
  const { model, gpu, tp, replicas, kvTokens, hostBlocks, blockSize } = deployment;
  const origin = trace.synthetic ? 'synthetic' : trace.formats.join(', ');
  const host = hostBlocks > 0 ? ` + ${formatCompact(hostBlocks * blockSize)} on the host` : '';
  const starts = config.arrivals
    ? 'sessions at their recorded times'
    : config.rate
      ? `${config.rate} new sessions a second`
      : `${plural(config.concurrency ?? 0, 'session')} at once`;
  const meanPrompt = first.requests > 0 ? first.promptTokens / first.requests : 0;
  const demand = ((config.concurrency ?? 0) * meanPrompt) / (kvTokens * replicas);
  const lines = [
    `Trace       ${plural(trace.sessions, 'session')}, ${plural(trace.requests, 'request')} (${origin})`,
    `Deployment  ${model} on ${replicas > 1 ? `${replicas} replicas of ` : ''}${tp} x ${gpu}, ` +
      `${formatCompact(kvTokens)} KV tokens${host}, ${deployment.stepCostSource} step time`,
    `Load        ${starts}, ${config.draw ? `${formatCount(config.draw)} drawn, steady state` : 'each once'}, ` +
      `gaps capped at ${config.maxGap} s, human waits ${config.humans === 'cut' ? 'cut' : 'kept'}`,
    demand > 0 &&
      `Pressure    at ${formatCompact(meanPrompt)} tokens a prompt, they need ${demand.toFixed(1)}x the GPU cache`,
  ];
  return lines.flatMap((line) => (line ? printable(line) : [])).join('\n');
}

function policyTable(results: readonly RunResult[]): string {
  const [first] = results;
  return formatTable(
    [
      'simulated\npolicy',
      'hit\nrate',
      'evicted\nblocks',
      'vs\nfirst',
      'LLM time\n/session',
      'vs\nfirst',
      'mean\nTTFT',
      'mean\nTPOT',
      'mean\nwait',
      'longest\nwait',
    ],
    results.map((result) => [
      `${result.policy}${MARKS[result.runsOn]}`,
      formatPercent(result.hitRate),
      formatCompact(result.evictedBlocks),
      ratio(result.evictedBlocks, first.evictedBlocks),
      formatSeconds(result.sessionLlmTime.mean),
      ratio(result.sessionLlmTime.mean, first.sessionLlmTime.mean),
      formatSeconds(result.ttft.mean),
      formatSeconds(result.tpot.mean),
      formatSeconds(result.queueWait.mean),
      formatSeconds(result.queueWait.max),
    ]),
  );
}

const MARKS = { 'runs on stock vLLM': '', 'needs an engine patch': ' *', bound: ' †' };

function ratio(value: number, base: number): string {
  return base > 0 ? `${(value / base).toFixed(2)}x` : '-';
}

function hostTable(results: readonly RunResult[]): string {
  const gibibytes = (bytes: number): string => formatCount(bytes / 2 ** 30);
  return formatTable(
    ['policy', 'GPU hits', 'host hits', 'GiB to host', 'GiB from host'],
    results.map((result) => [
      result.policy,
      formatPercent(result.gpuHitRate),
      formatPercent(result.hostHitRate),
      gibibytes(result.hostBytesStored),
      gibibytes(result.hostBytesLoaded),
    ]),
  );
}

function replicaTable(results: readonly RunResult[]): string {
  const rows = results.flatMap(({ policy, replicas }) => {
    const named = replicas.map((replica, index) => ({ ...replica, name: `${index}` }));
    const byLoad = named.toSorted((a, b) => a.busy - b.busy);
    const extremes = [
      { ...byLoad[0], name: `${byLoad[0].name} (least busy)` },
      { ...byLoad[byLoad.length - 1], name: `${byLoad[byLoad.length - 1].name} (busiest)` },
    ];
    return (replicas.length > MAX_REPLICA_ROWS ? extremes : named).map((replica, row) => [
      row === 0 ? policy : '',
      replica.name,
      formatCount(replica.requests),
      formatPercent(replica.busy),
      formatPercent(replica.hitRate),
    ]);
  });
  return formatTable(['policy', 'replica', 'requests', 'busy', 'hit rate'], rows, 2);
}

function notes(results: readonly RunResult[]): string {
  const uses = (runsOn: RunResult['runsOn']): boolean =>
    results.some((one) => one.runsOn === runsOn);
  const lines = [
    "Lower is better, except for the hit rate. LLM time is the sum of a session's request latencies.",
    uses('needs an engine patch') && '* needs an engine patch',
    uses('bound') && '† a bound, which no real system reaches',
  ];
  return lines.filter(Boolean).join('\n');
}
