import type { Estimate } from '../../src/experiment/findings.js';
import { prose, ratio, table, times } from './markdown.js';
import type { Study } from './study.js';
import { llmTime, longestWait, p99Ttft, type Settings } from './workload.js';

const HOST_GIB = 1024;
const REPLICAS = 8;
/** Near the knee a few episodes of thrashing decide a mean, so these runs are longer. */
const LONG_DRAW = 1000;

interface Target {
  readonly what: string;
  readonly measured: Estimate;
  readonly side: 'at least' | 'above' | 'at most';
  readonly bound: number;
}

export async function targetsSection(study: Study): Promise<string[]> {
  const targets = [...(await gains(study)), ...(await harms(study))];
  const rows = targets.map((target) => [
    target.what,
    `${target.side} ${times(target.bound)}`,
    ratio(target.measured),
    verdict(target),
  ]);
  const missed = targets.filter((target) => !meets(target, target.measured.mean)).length;
  return [
    '## Targets for `keepwarm`',
    prose`On ${study.judged.name}, with people's waits kept and default settings, \`keepwarm\` meets
      ${targets.length - missed} of these ${targets.length} targets. A verdict goes by the mean, and says
      "within noise" where the interval includes the bound. Each rival runs with the better, on this trace, of
      its default and [its searched parameters](#the-rivals-parameters).`,
    table(['Quantity', 'Target', 'Measured', 'Verdict'], rows),
  ];
}

function meets({ side, bound }: Target, value: number): boolean {
  return side === 'at most' ? value <= bound : side === 'above' ? value > bound : value >= bound;
}

function verdict(target: Target): string {
  const { mean, low, high } = target.measured;
  const word = meets(target, mean) ? 'met' : '**missed**';
  return meets(target, low) === meets(target, high) ? word : `${word}, within noise`;
}

async function gains(study: Study): Promise<Target[]> {
  const { judged, tuned } = study;
  const load = { concurrency: 2 * study.kneeOf(judged) };
  const [vllm, ours] = [await judged.run('vllm', load), await judged.run('keepwarm', load)];
  const noisy = await judged.run('keepwarm', { ...load, suffixError: 0.2 });
  const at = `Twice the knee (${load.concurrency} sessions)`;
  const targets: Target[] = [
    {
      what: `${at}: speed-up over \`vllm\``,
      measured: vllm.over(ours, llmTime),
      side: 'at least',
      bound: 3.5,
    },
  ];
  for (const { preset, spec } of tuned) {
    const [plain, searched] = [await judged.run(preset, load), await judged.run(spec, load)];
    const rival = searched.mean(llmTime) < plain.mean(llmTime) ? searched : plain;
    const goal =
      preset === 'cachewise'
        ? ({ side: 'at least', bound: 1.5 } as const)
        : ({ side: 'above', bound: 1 } as const);
    targets.push({
      what: `Speed-up over \`${preset}\``,
      measured: rival.over(ours, llmTime),
      ...goal,
    });
  }
  targets.push(
    {
      what: "Longest queue wait, over `vllm`'s",
      measured: ours.over(vllm, longestWait),
      side: 'at most',
      bound: 1.5,
    },
    {
      what: 'Speed-up over `vllm` with `--suffix-error 0.2`',
      measured: vllm.over(noisy, llmTime),
      side: 'at least',
      bound: 3,
    },
  );
  return targets;
}

async function harms(study: Study): Promise<Target[]> {
  const { judged } = study;
  const knee = study.kneeOf(judged);
  const targets: Target[] = [];
  const add = async (where: string, settings: Settings, withTtft = false): Promise<void> => {
    const [vllm, ours] = [
      await judged.run('vllm', settings),
      await judged.run('keepwarm', settings),
    ];
    const side = 'at most';
    targets.push({
      what: `${where}: time over \`vllm\`'s`,
      measured: ours.over(vllm, llmTime),
      side,
      bound: 1.03,
    });
    if (!withTtft) return;
    targets.push({
      what: `${where}: p99 TTFT over \`vllm\`'s`,
      measured: ours.over(vllm, p99Ttft),
      side,
      bound: 1.1,
    });
  };
  for (const concurrency of new Set([1, Math.ceil(knee / 2), Math.floor(0.8 * knee) || 1, knee])) {
    const where = concurrency === knee ? `The knee (${knee})` : `Below the knee (${concurrency})`;
    await add(where, { concurrency, ...(concurrency === knee && { draw: LONG_DRAW }) }, true);
  }
  for (const [where, concurrency] of [
    ['the knee', knee],
    ['twice the knee', 2 * knee],
  ] as const) {
    await add(`1 TiB of host cache, ${where}`, { concurrency, hostCacheGb: HOST_GIB });
    const fleet = { concurrency: REPLICAS * concurrency, replicas: REPLICAS };
    await add(`${REPLICAS} replicas, ${where} on each`, fleet);
  }
  return targets;
}
