import { formatPercent } from '../../src/base/text.js';
import type { Estimate } from '../../src/experiment/findings.js';
import { prose, ratio, table, times } from './markdown.js';
import type { Study } from './study.js';
import { hitRate, KNEE_DRAW, llmTime, longestWait, p99Ttft, type Settings } from './workload.js';

const HOST_GIB = 1024;
const REPLICAS = 8;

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
    await headroom(study),
  ];
}

/** How much there is to gain at twice the knee, which differs from trace to trace. */
async function headroom({ judged, development, kneeOf }: Study): Promise<string> {
  const sentences = [];
  for (const workload of new Set([judged, development])) {
    const load = { concurrency: 2 * kneeOf(workload) };
    const vllm = await workload.run('vllm', load);
    const gain = async (spec: string): Promise<string> =>
      times(vllm.over(await workload.run(spec, load), llmTime).mean);
    sentences.push(`On ${workload.name}, \`vllm\` hits ${formatPercent(vllm.mean(hitRate))} there, an
      unlimited cache gains ${await gain('infinite-cache')} and \`keepwarm\` ${await gain('keepwarm')}.`);
  }
  return prose`A speed-up at twice the knee depends on how far \`vllm\` has fallen by then. ${sentences.join(' ')}`;
}

function meets({ side, bound }: Target, value: number): boolean {
  return side === 'at most' ? value <= bound : side === 'above' ? value > bound : value >= bound;
}

export function verdict(target: Target): string {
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

async function harms({ judged, kneeOf }: Study): Promise<Target[]> {
  const knee = kneeOf(judged);
  /** The worst of `loads`. */
  const harm = async (where: string, loads: Settings[], metric = llmTime): Promise<Target> => {
    const ratios = [];
    for (const load of loads) {
      ratios.push(
        (await judged.run('keepwarm', load)).over(await judged.run('vllm', load), metric),
      );
    }
    const [measured] = ratios.sort((a, b) => b.mean - a.mean);
    const [name, bound] = metric === llmTime ? ['time', 1.03] : ['p99 TTFT', 1.1];
    return { what: `${where}: ${name} over \`vllm\`'s`, measured, side: 'at most', bound };
  };
  const below = Array.from({ length: knee - 1 }, (_, i) => ({ concurrency: i + 1 }));
  const targets = [];
  for (const metric of [llmTime, p99Ttft]) {
    if (knee > 1) targets.push(await harm(`Worst of 1 to ${knee - 1} sessions`, below, metric));
    targets.push(
      await harm(`The knee (${knee})`, [{ concurrency: knee, draw: KNEE_DRAW }], metric),
    );
  }
  for (const multiple of [1, 2]) {
    const where = multiple === 1 ? 'the knee' : 'twice the knee';
    const concurrency = multiple * knee;
    const fleet = { concurrency: REPLICAS * concurrency, replicas: REPLICAS };
    targets.push(
      await harm(`1 TiB of host cache, ${where}`, [{ concurrency, hostCacheGb: HOST_GIB }]),
      await harm(`${REPLICAS} replicas, ${where} on each (\`vllm\` hashes sessions)`, [fleet]),
    );
  }
  return targets;
}
