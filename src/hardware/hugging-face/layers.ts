import { InputError } from '../../base/errors.js';
import type { Recurrent } from '../model.js';
import type { Config } from './config.js';

/** How a layer mixes tokens. A layer of kind `none` is a feed-forward block alone. */
export type LayerKind = 'full' | 'sliding' | 'recurrent' | 'none';

const LAYER_TYPES = new Map<string, LayerKind>([
  ['full_attention', 'full'],
  ['attention', 'full'],
  ['deepseek_sparse_attention', 'full'],
  ['*', 'full'],
  ['sliding_attention', 'sliding'],
  ['chunked_attention', 'sliding'],
  ['linear_attention', 'recurrent'],
  ['mamba', 'recurrent'],
  ['conv', 'recurrent'],
  ['M', 'recurrent'],
  ['mlp', 'none'],
  ['moe', 'none'],
  ['-', 'none'],
  ['E', 'none'],
]);

/** Every how many layers attention is full, in families whose configs may leave that unsaid. */
const FULL_EVERY = new Map([
  ['gemma2', 2],
  ['gpt_oss', 2],
  ['gemma3', 6],
  ['gemma3_text', 6],
  ['cohere2', 4],
]);

/** The layers as the config lists them, where it does. */
export function listedLayers(config: Config): string[] | undefined {
  const listed = config.layer_types ?? config.hybrid_override_pattern?.split('');
  return listed?.slice(0, config.num_hidden_layers);
}

export function layerKinds(config: Config, place: string): LayerKind[] {
  const layers = config.num_hidden_layers;
  const listed = listedLayers(config);
  if (!listed) return Array.from({ length: layers }, (_, layer) => impliedKind(config, layer));
  if (listed.length < layers) {
    throw new InputError(`${place}: lists the types of ${listed.length} layers, but has ${layers}`);
  }
  return listed.map((type) => {
    const kind = LAYER_TYPES.get(type);
    if (!kind) throw new InputError(`${place}: cannot size layers of type "${type.slice(0, 40)}"`);
    return kind;
  });
}

function impliedKind(config: Config, layer: number): LayerKind {
  const attends = attendsAt(config, layer);
  if (attends === false) return 'recurrent';
  return slidesAt(config, layer) ? 'sliding' : 'full';
}

/** Each family of hybrids has its own way to say where attention is. Undefined in other models. */
function attendsAt(config: Config, layer: number): boolean | undefined {
  const { full_attention_interval: interval, attn_layer_period: period } = config;
  if (interval) return (layer + 1) % interval === 0;
  if (period) return layer % period === (config.attn_layer_offset ?? 0);
  if (config.attn_type_list) return config.attn_type_list[layer] !== 0;
  return (
    config.linear_attn_config?.full_attn_layers.includes(layer + 1) ??
    config.full_attn_idxs?.includes(layer)
  );
}

function slidesAt(config: Config, layer: number): boolean {
  if (config.hybrid_layer_pattern) return config.hybrid_layer_pattern[layer] === 1;
  if (config.model_type.startsWith('llama4') && config.attention_chunk_size) {
    return (config.no_rope_layers?.[layer] ?? (layer + 1) % 4) !== 0;
  }
  // Qwen's configs give a window that is in use only if they also say so.
  const inUse = config.use_sliding_window ?? !config.model_type.startsWith('qwen');
  if (!config.sliding_window || !inUse) return false;
  if (config.sliding_window >= (config.max_position_embeddings ?? Infinity)) return false;
  const pattern = config.sliding_window_pattern ?? FULL_EVERY.get(config.model_type);
  if (typeof pattern === 'string') return pattern[layer % pattern.length] === 'L';
  return pattern ? (layer + 1) % pattern !== 0 : layer >= (config.max_window_layers ?? 0);
}

export function recurrentLayers(config: Config, layers: number): Recurrent {
  const { state, convolved, taps, inWidth, outWidth } = recurrentShape(config);
  const isWide = config.mamba_ssm_dtype === 'float32' || config.linear_attn_config;
  const stateBytes = state * (isWide ? 4 : 2) + convolved * (taps - 1) * 2;
  return { layers, stateBytes, inWidth, outWidth };
}

interface RecurrentShape {
  /** Numbers in the recurrent state. */
  state: number;
  /** The width of the short convolution, which keeps its last `taps - 1` inputs. */
  convolved: number;
  taps: number;
  inWidth: number;
  outWidth: number;
}

function recurrentShape(config: Config): RecurrentShape {
  const hidden = config.hidden_size;
  if (config.conv_L_cache) {
    const taps = config.conv_L_cache;
    return { state: 0, convolved: hidden, taps, inWidth: 3 * hidden, outWidth: hidden };
  }
  if (config.mamba_d_state) {
    const { mamba_d_state: depth, mamba_n_heads: heads, mamba_d_head: headDim } = config;
    const inner =
      config.mamba_d_ssm ??
      (heads && headDim ? heads * headDim : (config.mamba_expand ?? 2) * hidden);
    const convolved = inner + 2 * (config.mamba_n_groups ?? 0) * depth;
    const taps = config.mamba_d_conv ?? 4;
    return { state: inner * depth, convolved, taps, inWidth: inner + convolved, outWidth: inner };
  }
  // Gated DeltaNet, Kimi's delta attention and lightning attention: a key-by-value matrix per head.
  const kimi = config.linear_attn_config;
  const heads = kimi?.num_heads ?? config.num_attention_heads;
  const headDim = kimi?.head_dim ?? config.head_dim ?? hidden / heads;
  const keyDim = config.linear_key_head_dim ?? headDim;
  const values =
    (config.linear_num_value_heads ?? heads) * (config.linear_value_head_dim ?? headDim);
  const convolved = 2 * (config.linear_num_key_heads ?? heads) * keyDim + values;
  const taps = config.linear_conv_kernel_dim ?? kimi?.short_conv_kernel_size ?? 1;
  return { state: keyDim * values, convolved, taps, inWidth: convolved + values, outWidth: values };
}
