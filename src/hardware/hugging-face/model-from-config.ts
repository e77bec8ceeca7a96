import { InputError } from '../../base/errors.js';
import { formatCount } from '../../base/text.js';
import { type Attention, type Latent, type Model, type Weights, weightFormat } from '../model.js';
import type { DeploymentSettings } from '../settings.js';
import { type Config, parseConfig } from './config.js';
import { type LayerKind, layerKinds, listedLayers, recurrentLayers } from './layers.js';
import { checkpointWeights, hasKvScales } from './quantization.js';

type Quantization = DeploymentSettings['quantization'];

/** Families whose feed-forward layers have no gate, whatever their activation is called. */
const UNGATED = /^(gpt2|gpt_bigcode|gpt_neox|gptj|opt|bloom|falcon|mpt|phi|starcoder2)$/;

/** Families whose embeddings are tied unless the config says otherwise. */
const TIED = /^(gemma|cohere|starcoder2|gpt2|gpt_bigcode|mpt|bloom)/;

/** Reads the content of a Hugging Face config.json. `name` also stands in its error messages. */
export function modelFromConfig(content: unknown, name: string, quantization: Quantization): Model {
  const config = parseConfig(content, name);
  const hasEncoder = config.is_encoder_decoder || /bert/.test(config.model_type);
  if (hasEncoder || config.compress_ratios || config.block_configs) {
    throw new InputError(
      `${name}: cannot size models with an encoder, compressed attention or per-layer block_configs`,
    );
  }
  const caveats: string[] = [];
  const assume = (field: string, value: number): number => {
    caveats.push(`${name} gives no ${field}; ${formatCount(value)} is assumed`);
    return value;
  };
  const mixers = tokenMixers(config, name, caveats);
  const feedForward = feedForwardLayers(config, name, assume);
  if (hasKvScales(config.quantization_config)) {
    caveats.push(
      `${name} has scales for an 8-bit KV cache, which vLLM may choose by itself; see --kv-cache-dtype`,
    );
  }
  return {
    name,
    hidden: config.hidden_size,
    vocabulary: config.vocab_size ?? assume('vocab_size', 131_072),
    tiedEmbeddings: config.tie_word_embeddings ?? TIED.test(config.model_type),
    maxLength: maxLength(config) ?? assume('max_position_embeddings', 131_072),
    ...mixers,
    ...feedForward,
    gated: !UNGATED.test(config.model_type) && config.hidden_act !== 'relu2',
    weights: weightsOf(config, name, quantization, feedForward.experts !== undefined),
    caveats,
  };
}

/** As vLLM derives it: YaRN and linear scaling stretch the length, and other kinds do not. */
function maxLength(config: Config): number | undefined {
  const { max_position_embeddings: positions, rope_scaling: scaling } = config;
  const type = scaling?.rope_type ?? scaling?.type ?? '';
  const stretches =
    ['yarn', 'linear', 'dynamic'].includes(type) && !/^gemma/.test(config.model_type);
  if (!positions || !stretches) return positions ?? undefined;
  const base = (type === 'yarn' && scaling?.original_max_position_embeddings) || positions;
  return Math.max(1, Math.floor(base * (scaling?.factor ?? 1)));
}

function tokenMixers(
  config: Config,
  name: string,
  caveats: string[],
): Pick<Model, 'full' | 'latent' | 'sliding' | 'recurrent'> {
  const kinds = layerKinds(config, name);
  if (config.num_kv_shared_layers) {
    caveats.push(`${name} shares KV between layers; each layer is sized as if it had its own`);
  }
  const layers = (kind: LayerKind): number => kinds.filter((other) => other === kind).length;
  const window = config.sliding_window || config.attention_chunk_size;
  // The engine needs a cache that grows, so a model of windows alone keeps whole sequences.
  const slides = window && layers('sliding') > 0 && layers('full') > 0;
  const fullLayers = layers('full') + (slides ? 0 : layers('sliding'));
  if (fullLayers === 0)
    throw new InputError(`${name}: has no attention layers, and so no KV cache`);
  if (!slides && layers('sliding') > 0) {
    caveats.push(`${name} is sized and timed as if it had no sliding window, which is pessimistic`);
  }
  // Falcon-H1 has a Mamba block beside the attention of every layer.
  const recurrent = config.model_type === 'falcon_h1' ? kinds.length : layers('recurrent');
  return {
    full: attentionOf(
      config,
      fullLayers,
      config.num_global_key_value_heads,
      config.global_head_dim,
    ),
    latent: latentOf(config),
    sliding: slides
      ? { ...attentionOf(config, layers('sliding'), config.swa_num_key_value_heads), window }
      : undefined,
    recurrent: recurrent > 0 ? recurrentLayers(config, recurrent) : undefined,
  };
}

function attentionOf(
  config: Config,
  layers: number,
  ownKvHeads: number | null | undefined,
  ownHeadDim?: number | null,
): Attention {
  const heads = config.num_attention_heads;
  const headDim = ownHeadDim ?? config.head_dim ?? Math.ceil(config.hidden_size / heads);
  const valueDim = config.v_head_dim ?? headDim;
  if (config.kv_lora_rank) {
    const keyDim = (config.qk_nope_head_dim ?? headDim) + (config.qk_rope_head_dim ?? 0);
    return { layers, heads, kvHeads: 1, keyDim, valueDim };
  }
  const sharesOneHead = config.multi_query && !config.new_decoder_architecture;
  const kvHeads = sharesOneHead ? 1 : (ownKvHeads ?? config.num_key_value_heads ?? heads);
  return { layers, heads, kvHeads, keyDim: headDim, valueDim };
}

function latentOf(config: Config): Latent | undefined {
  if (!config.kv_lora_rank) return undefined;
  const indexDim = config.index_head_dim ?? 0;
  return {
    queryRank: config.q_lora_rank ?? 0,
    kvRank: config.kv_lora_rank,
    ropeDim: config.qk_rope_head_dim ?? 0,
    // 8-bit keys, with a 4-byte scale for every 128.
    indexBytes: indexDim + Math.floor(indexDim / 128) * 4,
  };
}

function feedForwardLayers(
  config: Config,
  name: string,
  assume: (field: string, value: number) => number,
): Pick<Model, 'dense' | 'experts'> {
  const width =
    config.intermediate_size ??
    config.moe_intermediate_size ??
    assume('intermediate_size', 4 * config.hidden_size);
  const { denseLayers, expertLayers } = countFeedForward(config);
  const dense = { layers: denseLayers, width: config.intermediate_size_mlp ?? width };
  if (expertLayers === 0) return { dense };
  const count = config.num_experts ?? 0;
  const perToken = config.num_experts_per_tok;
  if (!perToken || perToken > count) {
    throw new InputError(`${name}: num_experts_per_tok must be from 1 to its ${count} experts`);
  }
  const expertWidth = config.moe_intermediate_size || width;
  // Llama 4 and Gemma 4 have a dense feed-forward block beside their experts.
  const beside = config.model_type.startsWith('llama4') || config.enable_moe_block ? width : 0;
  const shared = (config.n_shared_experts ?? 0) * expertWidth + beside;
  // Experts that work in a narrower space than the model's have that many fewer weights.
  const narrowing = (config.moe_latent_size ?? config.hidden_size) / config.hidden_size;
  return {
    dense,
    experts: {
      layers: expertLayers,
      count,
      perToken,
      width: expertWidth * narrowing,
      sharedWidth: config.shared_expert_intermediate_size ?? shared,
    },
  };
}

function countFeedForward(config: Config): { denseLayers: number; expertLayers: number } {
  const listed = (...types: string[]): number =>
    listedLayers(config)?.filter((type) => types.includes(type)).length ?? 0;
  const standalone = { denseLayers: listed('-', 'mlp'), expertLayers: listed('E', 'moe') };
  if (standalone.denseLayers + standalone.expertLayers > 0) return standalone;
  const { moe_layer_freq: frequency, num_hidden_layers: layers } = config;
  const enumerated = config.moe_layers_enum
    ? new Set(config.moe_layers_enum.split(',').map(Number))
    : undefined;
  const hasExperts = (layer: number): boolean =>
    (config.num_experts ?? 0) > 1 &&
    layer >= (config.first_k_dense_replace ?? 0) &&
    !config.mlp_only_layers?.includes(layer) &&
    (enumerated?.has(layer) ?? true) &&
    (layer + 1) % (config.decoder_sparse_step ?? 1) === 0 &&
    (Array.isArray(frequency) ? frequency[layer] === 1 : layer % (frequency ?? 1) === 0);
  const expertLayers = Array.from({ length: layers }, (_, i) => i).filter(hasExperts).length;
  return { denseLayers: layers - expertLayers, expertLayers };
}

function weightsOf(
  config: Config,
  name: string,
  given: Quantization,
  hasExperts: boolean,
): Weights {
  const own = config.quantization_config;
  const method = (own as { quant_method?: unknown } | null | undefined)?.quant_method;
  if (given === 'auto' || given === method) return checkpointWeights(own, hasExperts, name);
  const type = given === 'none' ? 'bf16' : given === 'awq' || given === 'gptq' ? 'int4' : given;
  // Published 4-bit floating-point checkpoints of such models quantize the routed experts alone.
  const expertsOnly = hasExperts && (type === 'mxfp4' || type === 'nvfp4');
  return { dense: weightFormat(expertsOnly ? 'bf16' : type), experts: weightFormat(type) };
}
