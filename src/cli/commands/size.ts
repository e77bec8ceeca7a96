import { formatTable } from '../../base/table.js';
import { formatCount, formatSeconds, plural, printable } from '../../base/text.js';
import { deploymentSettings } from '../../hardware/settings.js';
import { type Sizing, sizeDeployment } from '../../hardware/size.js';
import { defineCommand } from '../command.js';
import { jsonSetting, printJson, printWarnings } from '../output.js';

export default defineCommand({
  settings: deploymentSettings.extend({ json: jsonSetting }),
  examples: [
    'kvsim size --model qwen3-coder-30b-a3b --gpu h200',
    'kvsim size --model qwen2.5-coder-32b --gpu h100 --tp 2 --kv-cache-dtype fp8',
    'kvsim size --model ./config.json --gpu ./my-gpu.json --json',
  ],
  run({ json, ...settings }) {
    const sizing = sizeDeployment(settings);
    if (json) return printJson(sizing);
    console.log([heading(sizing), memoryTable(sizing), pool(sizing), times(sizing)].join('\n\n'));
    printWarnings(sizing.warnings);
  },
});

function heading({ model, tp, gpu, types }: Sizing): string {
  return printable(`${model} on ${tp} × ${gpu} (${types})`);
}

function memoryTable({ memory }: Sizing): string {
  const rows: [string, number][] = [
    ['vLLM may use', memory.usable],
    ['weights', memory.weights],
    ['working memory (estimated)', memory.working],
    [`windows and states of ${plural(memory.statefulSequences, 'sequence')}`, memory.states],
    ['left for the KV cache', memory.kvCache],
  ];
  return formatTable(
    ['memory of each GPU', 'GiB'],
    rows
      .filter(([, bytes]) => bytes !== 0)
      .map(([use, bytes]) => [use, (bytes / 2 ** 30).toFixed(2)]),
  );
}

function pool({
  kvBytesPerTokenPerGpu,
  gpuBlocks,
  blockSize,
  kvTokens,
  hostBlocks,
}: Sizing): string {
  const host = `\nHost memory holds ${plural(hostBlocks * blockSize, 'token')}, copies of those included.`;
  return (
    `A token takes ${formatCount(kvBytesPerTokenPerGpu)} bytes on each GPU.\n` +
    `A replica holds ${plural(kvTokens, 'token')}: ${formatCount(gpuBlocks)} blocks of ${blockSize}, ` +
    `less vLLM's null block.${hostBlocks > 0 ? host : ''}`
  );
}

function times({ contexts, stepCostSource }: Sizing): string {
  const table = formatTable(
    ['context', 'sessions\nthat fit', 'cold\nprefill', 'per output\ntoken'],
    contexts.map(({ tokens, sessions, coldPrefill, tpot }) => [
      formatCount(tokens),
      formatCount(sessions),
      formatSeconds(coldPrefill),
      formatSeconds(tpot),
    ]),
    0,
  );
  return `${table}\nTimes are simulated, for one session alone (step time: ${stepCostSource}).`;
}
