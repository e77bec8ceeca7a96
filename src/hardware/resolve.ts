import { modelCaveats, sizeCaveats } from './caveats.js';
import type { Deployment } from './deployment.js';
import { place } from './placement.js';
import type { DeploymentSettings } from './settings.js';
import { blocksThatFit, kvBytesPerTokenPerGpu } from './sizing.js';
import { calibratedTiming, catalogueTiming } from './timing.js';

/** The share of PCIe's signalling rate that copies from pinned memory reach. */
const PCIE_EFFICIENCY = 0.8;

const MAX_BLOCKS = 2 ** 30;

/** Sizes the KV cache and works out step time. Keys that are no deployment settings are ignored. */
export function resolveDeployment(settings: DeploymentSettings): Deployment {
  const placement = place(settings);
  const { model, gpu, tp, blockSize } = placement;
  const gpuBlocks = settings.gpuBlocks ?? Math.min(MAX_BLOCKS, blocksThatFit(placement));
  const maxModelLen = settings.maxModelLen ?? Math.min(2 ** 30, model.maxLength);
  const bytesPerToken = kvBytesPerTokenPerGpu(placement);
  const blockBytes = bytesPerToken * blockSize * tp;
  const hostGbPerS = settings.hostLinkGbPerS ?? gpu.pcieGbPerS * PCIE_EFFICIENCY;
  const timing = settings.calibration
    ? calibratedTiming(placement, settings.calibration)
    : catalogueTiming(placement);
  return {
    model: model.name,
    gpu: gpu.name,
    tp,
    replicas: settings.replicas,
    blockSize,
    gpuBlocks,
    kvTokens: (gpuBlocks - 1) * blockSize,
    kvBytesPerTokenPerGpu: bytesPerToken,
    maxModelLen,
    maxNumBatchedTokens: placement.maxNumBatchedTokens,
    maxNumSeqs: placement.maxNumSeqs,
    longPrefillTokenThreshold: settings.longPrefillTokenThreshold,
    watermark: settings.watermark,
    rules: placement.profile.rules,
    hostBlocks: Math.min(MAX_BLOCKS, Math.floor((settings.hostCacheGb * 2 ** 30) / blockBytes)),
    blockBytes,
    // Each GPU loads its own part of a block, over its own link.
    hostLoadPsPerBlock: Math.round(((blockBytes / tp) * 1000) / hostGbPerS),
    hostStoresOutput: settings.hostStoresOutput,
    stepCost: timing.stepCost,
    stepCostSource: timing.stepCostSource,
    caveats: [
      ...sizeCaveats(placement, gpuBlocks, maxModelLen),
      ...modelCaveats(placement),
      ...timing.caveats,
    ],
  };
}
