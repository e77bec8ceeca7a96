import { z } from 'zod';
import { choice, flagGroup, numberBetween, wholeNumber } from '../base/settings.js';

const about = flagGroup('Deployment');

const name = z.string({ error: 'must be a name or a path' }).min(1, { error: 'must be given' });

/** What is served, on what, and how. A setting that vLLM has keeps its name and its default. */
export const deploymentSettings = z.object({
  model: name
    .default('qwen3-coder-30b-a3b')
    .meta(about('a name from "kvsim list", or a Hugging Face config.json', 'name|file')),
  gpu: name
    .default('h200')
    .meta(about('a name from "kvsim list", or a JSON file that describes a GPU', 'name|file')),
  tp: wholeNumber(1, 64).default(1).meta(about('GPUs in each replica (tensor parallelism)')),
  tpLinkGbPerS: numberBetween(0.1, 100_000)
    .optional()
    .meta(about("all-reduce bus bandwidth between those GPUs (default: the catalogue's)", 'GB/s')),
  tpLinkLatencyUs: numberBetween(0, 100_000)
    .optional()
    .meta(about("the time of the smallest all-reduce (default: the catalogue's)", 'µs')),
  replicas: wholeNumber(1, 1024).default(1).meta(about('vLLM servers behind the router')),
  gpuBlocks: wholeNumber(2, 2 ** 30)
    .optional()
    .meta(about('KV blocks of a replica, the null block included (default: what memory holds)')),
  blockSize: wholeNumber(1, 8192).default(16).meta(about('tokens in a KV block')),
  maxModelLen: wholeNumber(1, 2 ** 30)
    .optional()
    .meta(about("the longest prompt plus output (default: the model's)")),
  maxNumBatchedTokens: wholeNumber(1, 2 ** 24)
    .optional()
    .meta(about("the token budget of a step (default: vLLM's for the GPU)")),
  maxNumSeqs: wholeNumber(1, 65_536)
    .optional()
    .meta(about("the most requests running at once (default: vLLM's for the GPU)")),
  longPrefillTokenThreshold: wholeNumber(0, 2 ** 24)
    .default(0)
    .meta(about('the most tokens of one request in a step; 0 for no cap')),
  watermark: numberBetween(0, 0.99)
    .default(0)
    .meta(about('the share of the pool that admissions must leave free', 'share')),
  kvCacheDtype: choice(['auto', 'bfloat16', 'float16', 'fp8', 'fp8_e4m3', 'fp8_e5m2'])
    .default('auto')
    .meta(about('the type of the KV cache; auto is 16-bit, whatever the weights are', 'type')),
  quantization: choice(['auto', 'none', 'fp8', 'awq', 'gptq', 'mxfp4', 'nvfp4'])
    .default('auto')
    .meta(about("the type of the weights; auto is the checkpoint's own", 'type')),
  gpuMemoryUtilization: numberBetween(0.01, 1)
    .optional()
    .meta(about("the share of GPU memory that vLLM takes (default: the profile's)", 'share')),
  hostCacheGb: numberBetween(0, 1_000_000)
    .default(0)
    .meta(about('host memory for offloaded KV blocks, per replica, in GiB', 'GiB')),
  hostLinkGbPerS: numberBetween(0.01, 100_000)
    .optional()
    .meta(about("gigabytes a second from host to each GPU (default: the GPU's PCIe)", 'GB/s')),
  hostStoresOutput: z
    .boolean({ error: 'must be true or false' })
    .default(false)
    .meta(about('offload output blocks as well as prompt blocks')),
  vllmProfile: choice(['2026-08', '0.10.2'])
    .default('2026-08')
    .meta(about('the version of vLLM whose rules and defaults apply', 'version')),
  calibration: name.optional().meta(about('step time fitted by "kvsim calibrate"', 'file')),
});

export type DeploymentSettings = z.output<typeof deploymentSettings>;
