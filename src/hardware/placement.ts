import { InputError } from '../base/errors.js';
import { formatCount } from '../base/text.js';
import type { Gpu } from './gpus.js';
import { findGpu, findModel } from './lookup.js';
import { PROFILES, type Profile } from './profiles.js';
import type { DeploymentSettings } from './settings.js';
import { splitsOver } from './shard.js';
import { blocksThatFit, memoryBudget, type Placement } from './sizing.js';

const TP_CHOICES = Array.from({ length: 64 }, (_, i) => i + 1);

/** Looks up the model and the GPU, fills in vLLM's defaults, and checks that the model fits. */
export function place(settings: DeploymentSettings): Placement {
  const profile = PROFILES[settings.vllmProfile];
  const gpu = findGpu(settings.gpu);
  const defaults = batchDefaults(gpu, profile);
  const maxNumBatchedTokens = settings.maxNumBatchedTokens ?? defaults.tokens;
  const placement: Placement = {
    model: findModel(settings.model, settings.quantization),
    gpu,
    tp: settings.tp,
    link: { gbPerS: settings.tpLinkGbPerS, latencyUs: settings.tpLinkLatencyUs },
    kvType: settings.kvCacheDtype.startsWith('fp8') ? 'fp8' : 'bf16',
    blockSize: settings.blockSize,
    maxNumBatchedTokens,
    maxNumSeqs: settings.maxNumSeqs ?? Math.min(defaults.seqs, maxNumBatchedTokens),
    gpuMemoryUtilization: settings.gpuMemoryUtilization ?? profile.gpuMemoryUtilization,
    profile,
  };
  const { model, tp } = placement;
  if (!splitsOver(model, tp)) {
    const choices = TP_CHOICES.filter((other) => splitsOver(model, other)).join(', ');
    throw new InputError(
      `--tp ${tp} does not divide the heads of ${model.name}; choose from ${choices}`,
    );
  }
  if (settings.gpuBlocks === undefined && blocksThatFit(placement) < 2) {
    throw new InputError(doesNotFit(placement));
  }
  return placement;
}

/** Says why a model leaves no room for a cache, and on how many GPUs it would. */
export function doesNotFit(placement: Placement): string {
  const { model, gpu, tp } = placement;
  const { usable, weights, working, states } = memoryBudget(placement);
  const gib = (bytes: number): string => `${(bytes / 2 ** 30).toFixed(1)} GiB`;
  const enough = smallestTp(placement, 1);
  const roomy = smallestTp(placement, model.maxLength);
  const remedy = enough
    ? `the smallest that fits is --tp ${enough}`
    : 'no --tp would do; try a larger GPU, --quantization or a higher --gpu-memory-utilization';
  const fullLength =
    roomy && roomy !== enough ? ` (${roomy} for all ${formatCount(model.maxLength)} tokens)` : '';
  return (
    `${model.name} does not fit on ${tp} × ${gpu.name}: each GPU needs ${gib(weights)} for weights ` +
    `and ${gib(working + states)} to work in, and may use ${gib(usable)}; ${remedy}${fullLength}`
  );
}

function smallestTp(placement: Placement, tokens: number): number | undefined {
  return TP_CHOICES.find(
    (tp) =>
      splitsOver(placement.model, tp) &&
      (blocksThatFit({ ...placement, tp }) - 1) * placement.blockSize >= tokens,
  );
}

/** The defaults of `vllm serve`, which go by the GPU's memory and make an exception of the A100. */
function batchDefaults(gpu: Gpu, profile: Profile): { tokens: number; seqs: number } {
  if (gpu.memoryGib < 70 || /a100/i.test(gpu.name)) return { tokens: 2048, seqs: 256 };
  return { tokens: gpu.memoryGib < 160 ? 8192 : profile.largestBudget, seqs: 1024 };
}
