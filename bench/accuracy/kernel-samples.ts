import { join } from 'node:path';
import {
  type AttentionLayer,
  copyWork,
  decodeWork,
  expertWork,
  type KernelName,
  type KvType,
  matmulWork,
  prefillWork,
  type Work,
} from '../../src/hardware/kernels.js';
import { type WeightType, weightFormat } from '../../src/hardware/model.js';
import { type Row, readTable } from './measurements.js';

/** One measured call of a kernel. */
export interface Sample {
  readonly kernel: KernelName;
  readonly work: Work;
  readonly seconds: number;
}

/** Block-scaled FP8 is left out: its rows have a floor of 60 to 300 µs at any size, a launch cost. */
const MATMUL_TYPES: Record<string, WeightType | undefined> = {
  bfloat16: 'bf16',
  fp8: 'fp8',
  nvfp4: 'nvfp4',
};

/** Published FP8 checkpoints of models with experts are block-scaled. */
const EXPERT_TYPES: Record<string, WeightType | undefined> = {
  bfloat16: 'bf16',
  fp8_block: 'fp8',
  int4_wo: 'int4',
  nvfp4: 'nvfp4',
  w4a16_mxfp4: 'mxfp4',
};

/** Nemotron's shapes, whose experts have two matrices rather than three. */
const UNGATED_EXPERTS = ['2688×1856', '2048×5120'];

/** The tables are much denser at some batch sizes than at others; these weigh every octave alike. */
export function isEvenlySpaced(tokens: number): boolean {
  return tokens <= 16_384 && Number.isInteger(Math.log2(tokens));
}

/** The rows of AIConfigurator's tables for one GPU that have the shapes of served models. */
export function kernelSamples(measurements: string, system: string): Sample[] {
  const folder = join(measurements, 'aiconfigurator-vllm-kernels', system);
  const read = (table: string, sample: (row: Row) => Omit<Sample, 'seconds'> | false): Sample[] =>
    readTable(folder, `${table}.csv.gz`).flatMap((row) => {
      const call = sample(row);
      return call ? [{ ...call, seconds: Number(row.latency) / 1e3 }] : [];
    });
  return [
    ...read('gemm', matmul),
    ...read('moe', experts),
    ...read('generation_attention', decode),
    ...read('context_attention', prefill),
    ...read('custom_allreduce', allReduce),
  ];
}

function matmul(row: Row): Omit<Sample, 'seconds'> | false {
  const type = MATMUL_TYPES[row.gemm_dtype];
  const [tokens, inputs, outputs] = [row.m, row.k, row.n].map(Number);
  const isServed = Math.min(inputs, outputs) >= 768 && inputs * outputs <= 2 ** 29;
  if (!type || !isServed || !isEvenlySpaced(tokens)) return false;
  const work = matmulWork(tokens, inputs, outputs, weightFormat(type).bytes);
  return { kernel: `matmul ${type}`, work };
}

function experts(row: Row): Omit<Sample, 'seconds'> | false {
  const type = EXPERT_TYPES[row.moe_dtype];
  const [tokens, hidden, tp] = [row.num_tokens, row.hidden_size, row.moe_tp_size].map(Number);
  const isGated = !UNGATED_EXPERTS.includes(`${row.hidden_size}×${row.inter_size}`);
  const isServed = isGated && row.moe_ep_size === '1' && tp <= 8 && Number(row.num_experts) >= 32;
  if (!type || !isServed || row.distribution !== 'power_law_1.01' || !isEvenlySpaced(tokens)) {
    return false;
  }
  const layer = {
    hidden,
    count: Number(row.num_experts),
    perToken: Number(row.topk),
    parameters: (3 * hidden * Number(row.inter_size)) / tp,
    weightBytes: weightFormat(type).bytes,
  };
  return { kernel: `experts ${type}`, work: expertWork(layer, tokens) };
}

function decode(row: Row): Omit<Sample, 'seconds'> | false {
  const layer = attentionLayer(row);
  const [requests, context] = [Number(row.batch_size), Number(row.step) + 1];
  if (!layer || context < 4096 || requests > 256) return false;
  return { kernel: `decode ${kvType(row)}`, work: decodeWork(layer, requests * context) };
}

function prefill(row: Row): Omit<Sample, 'seconds'> | false {
  const layer = attentionLayer(row);
  const [requests, length] = [Number(row.batch_size), Number(row.isl)];
  if (!layer || length < 512 || requests * length > 16_384) return false;
  const work = prefillWork(layer, requests * length, (requests * length * (length + 1)) / 2);
  return { kernel: `prefill ${kvType(row)}`, work };
}

function allReduce(row: Row): Omit<Sample, 'seconds'> | false {
  const values = Number(row.message_size);
  if (row.backend !== 'vllm_graph' || values < 2 ** 11 || values > 2 ** 27) return false;
  const gpus = Number(row.num_gpus) as 2 | 4 | 8;
  return { kernel: `all-reduce ${gpus}`, work: copyWork(2 * values) };
}

/** Full, grouped-query attention with heads of 128: what most served models have. */
function attentionLayer(row: Row): AttentionLayer | undefined {
  const [heads, kvHeads, dim] = [row.num_heads, row.num_key_value_heads, row.head_dim].map(Number);
  const isGrouped = kvHeads <= 8 && heads >= 4 * kvHeads && heads <= 16 * kvHeads;
  if (!isGrouped || dim !== 128 || Number(row.window_size ?? 0) !== 0) return undefined;
  return { kvBytes: 2 * kvHeads * dim * (kvType(row) === 'fp8' ? 1 : 2), width: 2 * heads * dim };
}

function kvType(row: Row): KvType {
  return row.kv_cache_dtype === 'fp8' ? 'fp8' : 'bf16';
}
