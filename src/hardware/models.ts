/** A model that can be asked for by name. */
export interface CatalogueModel {
  readonly name: string;
  readonly huggingFaceId: string;
}

interface Entry extends CatalogueModel {
  /** The fields of its config.json that matter here, read by the same code as a user's file. */
  readonly config: Record<string, unknown>;
}

type Shape = [
  layers: number,
  hidden: number,
  heads: number,
  kvHeads: number,
  headDim: number,
  width: number,
  vocabulary: number,
  maxLength: number,
];

function entry(name: string, huggingFaceId: string, shape: Shape, ...more: object[]): Entry {
  const [layers, hidden, heads, kvHeads, headDim, width, vocabulary, maxLength] = shape;
  const config = {
    num_hidden_layers: layers,
    hidden_size: hidden,
    num_attention_heads: heads,
    num_key_value_heads: kvHeads,
    head_dim: headDim,
    intermediate_size: width,
    vocab_size: vocabulary,
    max_position_embeddings: maxLength,
  };
  return { name, huggingFaceId, config: Object.assign(config, ...more) };
}

function experts(count: number, perToken: number, width: number, shared = 0, dense = 0): object {
  return {
    num_experts: count,
    num_experts_per_tok: perToken,
    moe_intermediate_size: width,
    n_shared_experts: shared,
    first_k_dense_replace: dense,
  };
}

function latent(queryRank: number, keyDim: number, valueDim: number): object {
  return {
    q_lora_rank: queryRank,
    kv_lora_rank: 512,
    qk_nope_head_dim: keyDim,
    qk_rope_head_dim: 64,
    v_head_dim: valueDim,
  };
}

const FP8 = { quantization_config: { quant_method: 'fp8' } };
const INT4_EXPERTS = { quantization_config: { bits: 4, group_size: 32, ignore: ['self_attn'] } };
const GPT_OSS = {
  model_type: 'gpt_oss',
  sliding_window: 128,
  quantization_config: { quant_method: 'mxfp4', ignore: ['self_attn'] },
};
const DELTA_NET = {
  full_attention_interval: 4,
  linear_num_key_heads: 16,
  linear_num_value_heads: 32,
  linear_key_head_dim: 128,
  linear_value_head_dim: 128,
  linear_conv_kernel_dim: 4,
};

// biome-ignore format: a table
export const MODEL_ENTRIES: readonly Entry[] = [
  entry('qwen3-coder-30b-a3b', 'Qwen/Qwen3-Coder-30B-A3B-Instruct',
    [48, 2048, 32, 4, 128, 5472, 151_936, 262_144], experts(128, 8, 768)),
  entry('qwen3-coder-480b-a35b', 'Qwen/Qwen3-Coder-480B-A35B-Instruct',
    [62, 6144, 96, 8, 128, 8192, 151_936, 262_144], experts(160, 8, 2560)),
  entry('qwen3-coder-next', 'Qwen/Qwen3-Coder-Next',
    [48, 2048, 16, 2, 256, 5120, 151_936, 262_144], experts(512, 10, 512, 1), DELTA_NET),
  entry('qwen2.5-coder-7b', 'Qwen/Qwen2.5-Coder-7B-Instruct',
    [28, 3584, 28, 4, 128, 18_944, 152_064, 32_768]),
  entry('qwen2.5-coder-32b', 'Qwen/Qwen2.5-Coder-32B-Instruct',
    [64, 5120, 40, 8, 128, 27_648, 152_064, 32_768]),
  entry('qwen3-8b', 'Qwen/Qwen3-8B',
    [36, 4096, 32, 8, 128, 12_288, 151_936, 40_960]),
  entry('qwen3-32b', 'Qwen/Qwen3-32B',
    [64, 5120, 64, 8, 128, 25_600, 151_936, 40_960]),
  entry('qwen3-30b-a3b', 'Qwen/Qwen3-30B-A3B-Instruct-2507',
    [48, 2048, 32, 4, 128, 6144, 151_936, 262_144], experts(128, 8, 768)),
  entry('qwen3-235b-a22b', 'Qwen/Qwen3-235B-A22B-FP8',
    [94, 4096, 64, 4, 128, 12_288, 151_936, 40_960], experts(128, 8, 1536), FP8),
  entry('llama-3.1-8b', 'meta-llama/Llama-3.1-8B-Instruct',
    [32, 4096, 32, 8, 128, 14_336, 128_256, 131_072]),
  entry('llama-3.1-70b', 'meta-llama/Llama-3.1-70B-Instruct',
    [80, 8192, 64, 8, 128, 28_672, 128_256, 131_072]),
  entry('llama-3.3-70b', 'meta-llama/Llama-3.3-70B-Instruct',
    [80, 8192, 64, 8, 128, 28_672, 128_256, 131_072]),
  entry('gpt-oss-20b', 'openai/gpt-oss-20b',
    [24, 2880, 64, 8, 64, 2880, 201_088, 131_072], experts(32, 4, 2880), GPT_OSS),
  entry('gpt-oss-120b', 'openai/gpt-oss-120b',
    [36, 2880, 64, 8, 64, 2880, 201_088, 131_072], experts(128, 4, 2880), GPT_OSS),
  entry('glm-4.5-air', 'zai-org/GLM-4.5-Air',
    [46, 4096, 96, 8, 128, 10_944, 151_552, 131_072], experts(128, 8, 1408, 1, 1)),
  entry('glm-4.7', 'zai-org/GLM-4.7',
    [92, 5120, 96, 8, 128, 12_288, 151_552, 202_752], experts(160, 8, 1536, 1, 3)),
  entry('glm-4.7-flash', 'zai-org/GLM-4.7-Flash',
    [47, 2048, 20, 20, 64, 10_240, 154_880, 202_752], experts(64, 4, 1536, 1, 1),
    latent(768, 192, 256)),
  entry('minimax-m2.5', 'MiniMaxAI/MiniMax-M2.5',
    [62, 3072, 48, 8, 128, 1536, 200_064, 196_608], experts(256, 8, 1536), FP8),
  entry('deepseek-v3.1', 'deepseek-ai/DeepSeek-V3.1',
    [61, 7168, 128, 128, 128, 18_432, 129_280, 163_840], experts(256, 8, 2048, 1, 3),
    latent(1536, 128, 128), FP8),
  entry('kimi-k2.5', 'moonshotai/Kimi-K2.5',
    [61, 7168, 64, 64, 128, 18_432, 163_840, 262_144], experts(384, 8, 2048, 1, 1),
    latent(1536, 128, 128), INT4_EXPERTS),
];

export const models: readonly CatalogueModel[] = MODEL_ENTRIES.map(({ name, huggingFaceId }) => ({
  name,
  huggingFaceId,
}));
