import { dirname } from 'node:path';
import { catalogueModel, isFolder } from './lookup.js';
import { place } from './placement.js';
import { resolveDeployment } from './resolve.js';
import type { DeploymentSettings } from './settings.js';

/**
 * The arguments of `vllm serve` that start one replica of this deployment. They are not quoted for a
 * shell. Defaults that depend on the GPU or on vLLM's version are spelt out.
 */
export function vllmServeArguments(settings: DeploymentSettings): string[] {
  const deployment = resolveDeployment(settings);
  const { model, quantization, kvCacheDtype } = settings;
  const flags: Record<string, string | number | undefined> = {
    'tensor-parallel-size': deployment.tp,
    'max-model-len': deployment.maxModelLen,
    'max-num-batched-tokens': deployment.maxNumBatchedTokens,
    'max-num-seqs': deployment.maxNumSeqs,
    'block-size': deployment.blockSize,
    'gpu-memory-utilization': place(settings).gpuMemoryUtilization,
    'num-gpu-blocks-override': settings.gpuBlocks,
    'long-prefill-token-threshold': settings.longPrefillTokenThreshold || undefined,
    watermark: settings.watermark || undefined,
    'kv-cache-dtype': kvCacheDtype === 'auto' ? undefined : kvCacheDtype,
    quantization: vllmQuantization(quantization),
    'kv-transfer-config': deployment.hostBlocks > 0 ? offloadConfig(settings) : undefined,
  };
  return [
    catalogueModel(model)?.huggingFaceId ?? (isFolder(model) ? model : dirname(model)),
    ...Object.entries(flags).flatMap(([flag, value]) =>
      value === undefined ? [] : [`--${flag}`, String(value)],
    ),
    '--enable-prefix-caching',
  ];
}

function vllmQuantization(quantization: DeploymentSettings['quantization']): string | undefined {
  if (quantization === 'auto' || quantization === 'none') return undefined;
  return quantization === 'nvfp4' ? 'modelopt_fp4' : quantization;
}

function offloadConfig({ hostCacheGb, hostStoresOutput }: DeploymentSettings): string {
  return JSON.stringify({
    kv_connector: 'OffloadingConnector',
    kv_role: 'kv_both',
    kv_connector_extra_config: {
      cpu_bytes_to_use: Math.floor(hostCacheGb * 2 ** 30),
      ...(hostStoresOutput && { offload_prompt_only: false }),
    },
  });
}
