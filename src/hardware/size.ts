import type { z } from 'zod';
import { parseSettings } from '../base/settings.js';
import type { Deployment } from './deployment.js';
import { place } from './placement.js';
import { resolveDeployment } from './resolve.js';
import { vllmServeArguments } from './serve-arguments.js';
import { deploymentSettings } from './settings.js';
import { type MemoryBudget, memoryBudget, stateBytesPerSequence } from './sizing.js';
import { prefillSeconds, stepPs } from './step-cost.js';
import { numberTypes } from './timing.js';

/** A deployment, with how its memory is spent and what it could do for one session alone. */
export interface Sizing extends Omit<Deployment, 'caveats'> {
  /** The types of the weights and of the KV cache, in words. */
  readonly types: string;
  /** Bytes on each GPU. `kvCache` is what memory leaves, even where `gpuBlocks` overrides it. */
  readonly memory: MemoryBudget;
  /** For sliding windows and recurrent states, which do not grow with the context. */
  readonly stateBytesPerSequencePerGpu: number;
  /** Those of the usual context lengths that fit. */
  readonly contexts: readonly ContextSizing[];
  readonly vllmServeArguments: readonly string[];
  readonly warnings: readonly string[];
}

/** Times are simulated seconds, on a replica that does nothing else. */
export interface ContextSizing {
  readonly tokens: number;
  /** How many sessions of this length one replica's pool holds, if they share nothing. */
  readonly sessions: number;
  readonly coldPrefill: number;
  readonly tpot: number;
}

const USUAL_CONTEXTS = [8192, 32_768, 65_536, 131_072];

/** What `kvsim size` prints. */
export function sizeDeployment(input: z.input<typeof deploymentSettings> = {}): Sizing {
  const settings = parseSettings(deploymentSettings, input);
  const placement = place(settings);
  const { caveats, ...deployment } = resolveDeployment(settings);
  const { stepCost, kvTokens, maxModelLen, maxNumBatchedTokens, longPrefillTokenThreshold } =
    deployment;
  const longest = Math.min(maxModelLen, kvTokens);
  const chunk = Math.min(maxNumBatchedTokens, longPrefillTokenThreshold || maxNumBatchedTokens);
  const contexts = [...USUAL_CONTEXTS.filter((tokens) => tokens < longest), longest].map(
    (tokens) => ({
      tokens,
      sessions: Math.floor(kvTokens / tokens),
      coldPrefill: prefillSeconds(stepCost, Math.min(chunk, tokens), 0, tokens),
      tpot: stepPs(stepCost, [{ computed: tokens - 1, tokens: 1 }]) / 1e12,
    }),
  );
  return {
    ...deployment,
    types: numberTypes(placement),
    memory: memoryBudget(placement),
    stateBytesPerSequencePerGpu: stateBytesPerSequence(placement),
    contexts,
    vllmServeArguments: vllmServeArguments(settings),
    warnings: caveats,
  };
}
