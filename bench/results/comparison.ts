import { formatPercent, formatSeconds } from '../../src/base/text.js';
import { PRESETS } from '../../src/policy/registry.js';
import { maxHoldSetting } from '../../src/policy/settings.js';
import { code, prose, ratio, seconds, table } from './markdown.js';
import { type Study, specOf } from './study.js';
import { hitRate, llmTime, longestWait, p99Ttft, type Runs, type Settings } from './workload.js';

const MULTIPLES = [0.5, 1, 1.5, 2, 3, 4, 6];
const HOLDERS = ['thunderagent', 'progress-ttl', 'keepwarm'];
const CONTENDERS = ['cachewise', 'continuum', ...HOLDERS, 'keepwarm-engine'];
const NO_BOUND = 1e8;

export async function presetsSection(study: Study): Promise<string[]> {
  const { judged } = study;
  const load = { concurrency: 2 * study.kneeOf(judged) };
  const vllm = await judged.run('vllm', load);
  const rows = [];
  for (const preset of Object.keys(PRESETS)) {
    for (const spec of new Set([preset, specOf(study, preset)])) {
      const runs = await judged.run(spec, load);
      rows.push([
        spec === preset ? code(preset) : `${code(preset)}, searched`,
        runs.results[0].runsOn,
        seconds(runs.of(llmTime)),
        ratio(vllm.over(runs, llmTime)),
        formatPercent(runs.mean(hitRate)),
        formatSeconds(runs.mean(p99Ttft)),
        formatSeconds(runs.mean(longestWait)),
      ]);
    }
  }
  return [
    '## Every preset at twice the knee',
    `${judged.name}, with ${load.concurrency} sessions at once.`,
    table(
      ['Policy', 'Label', 'Session LLM time', 'Speed-up', 'Hit rate', 'p99 TTFT', 'Longest wait'],
      rows,
      2,
    ),
  ];
}

export async function tracesSection(study: Study): Promise<string[]> {
  const rows = ['vllm', ...CONTENDERS].map((preset) => [code(preset)]);
  for (const workload of study.all) {
    const load = { concurrency: 2 * study.kneeOf(workload) };
    const vllm = await workload.run('vllm', load);
    rows[0].push(baseline(vllm));
    for (const [i, preset] of CONTENDERS.entries()) {
      rows[i + 1].push(cell(vllm, await workload.run(specOf(study, preset), load)));
    }
  }
  return [
    '## Every trace at twice its knee',
    prose`The mean session LLM time of \`vllm\` and each policy's speed-up, with the longest queue wait in
      brackets. Rivals have their searched parameters.`,
    table(['Policy', ...study.all.map(({ name }) => name)], rows),
  ];
}

export async function curveSection(study: Study): Promise<string[]> {
  const maxHold = maxHoldSetting.parse(undefined);
  return [
    '## From half the knee to six times the knee',
    prose`${study.judged.name}, in the same form. With the default \`--max-hold ${maxHold}\`, which does not
      bound the policies that work inside the engine:`,
    await curve(study, CONTENDERS, {}),
    'With no bound on holding:',
    await curve(study, HOLDERS, { maxHold: NO_BOUND }),
  ];
}

async function curve(study: Study, presets: string[], more: Partial<Settings>): Promise<string> {
  const { judged } = study;
  const rows = [];
  for (const multiple of MULTIPLES) {
    const concurrency = Math.ceil(multiple * study.kneeOf(judged));
    const vllm = await judged.run('vllm', { concurrency });
    const row = [multiple, concurrency, baseline(vllm)];
    for (const preset of presets) {
      row.push(cell(vllm, await judged.run(specOf(study, preset), { concurrency, ...more })));
    }
    rows.push(row);
  }
  return table(['Knees', 'Sessions', ...['vllm', ...presets].map(code)], rows, 0);
}

function baseline(vllm: Runs): string {
  return `${seconds(vllm.of(llmTime))} (${formatSeconds(vllm.mean(longestWait))})`;
}

function cell(vllm: Runs, runs: Runs): string {
  return `${ratio(vllm.over(runs, llmTime))} (${formatSeconds(runs.mean(longestWait))})`;
}
