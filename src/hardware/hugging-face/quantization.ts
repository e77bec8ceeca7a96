import { z } from 'zod';
import { InputError } from '../../base/errors.js';
import { parseContent, wholeNumber } from '../../base/settings.js';
import { type WeightFormat, type Weights, weightFormat } from '../model.js';
import { isRecord } from './config.js';

const bits = wholeNumber(1, 32).nullish();
const modules = z.array(z.string()).nullish();

const scheme = z.object({
  num_bits: bits,
  type: z.string().nullish(),
  group_size: z.number().nullish(),
});

const schema = z.object({
  quant_method: z.string().nullish(),
  quant_algo: z.string().nullish(),
  bits,
  w_bit: bits,
  load_in_4bit: z.boolean().nullish(),
  load_in_8bit: z.boolean().nullish(),
  group_size: z.number().nullish(),
  config_groups: z.record(z.string(), z.object({ weights: scheme.nullish() })).nullish(),
  ignore: modules,
  exclude_modules: modules,
  modules_to_not_convert: modules,
});

type Quantization = z.output<typeof schema>;

/** A pattern that leaves all of attention unquantized, not only its norms or one projection. */
const ALL_ATTENTION = /self_attn[.*]*$/;

/** Reads a config's `quantization_config`. Where that skips attention, only experts are quantized. */
export function checkpointWeights(content: unknown, hasExperts: boolean, place: string): Weights {
  const bf16 = weightFormat('bf16');
  if (content == null) return { dense: bf16, experts: bf16 };
  const quantization = parseContent(schema, content, `${place}: quantization_config`);
  const format = formatOf(quantization);
  if (!format) {
    const method = (quantization.quant_method ?? quantization.quant_algo ?? '').slice(0, 40);
    throw new InputError(`${place}: unknown quantization "${method}"; give --quantization`);
  }
  const { ignore, exclude_modules, modules_to_not_convert } = quantization;
  const skipped = ignore ?? exclude_modules ?? modules_to_not_convert ?? [];
  const expertsOnly = hasExperts && skipped.some((name) => ALL_ATTENTION.test(name.slice(-40)));
  return { dense: expertsOnly ? bf16 : format, experts: format };
}

export function hasKvScales(content: unknown): boolean {
  return isRecord(content) && Boolean(content.kv_cache_scheme ?? content.kv_cache_quant_algo);
}

function formatOf(quantization: Quantization): WeightFormat | undefined {
  const method = `${quantization.quant_method} ${quantization.quant_algo}`.toLowerCase();
  if (method.includes('mxfp4')) return weightFormat('mxfp4');
  if (method.includes('fp4')) return weightFormat('nvfp4');
  if (method.includes('fp8')) return weightFormat('fp8');
  const { num_bits, type, group_size } = schemeOf(quantization);
  if (!num_bits) return undefined;
  if (num_bits >= 16) return weightFormat('bf16');
  if (type === 'float') {
    if (num_bits === 4) return weightFormat(group_size === 32 ? 'mxfp4' : 'nvfp4');
    return weightFormat('fp8');
  }
  const scales = group_size && group_size >= 1 ? 2 / group_size : 0;
  return { type: num_bits > 4 ? 'int8' : 'int4', bytes: num_bits / 8 + scales };
}

function schemeOf(quantization: Quantization): z.output<typeof scheme> {
  const { config_groups, load_in_4bit, load_in_8bit, group_size } = quantization;
  const loaded = load_in_4bit ? 4 : load_in_8bit ? 8 : undefined;
  const num_bits = quantization.bits ?? quantization.w_bit ?? loaded;
  return Object.values(config_groups ?? {})[0]?.weights ?? { num_bits, group_size };
}
