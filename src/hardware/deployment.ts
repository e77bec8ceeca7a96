import type { StepCost } from './step-cost.js';

/** The rules that differ between versions of vLLM's scheduler and block pool. */
export interface SchedulerRules {
  /** A request is admitted only if its whole sequence fits, not just its first chunk. */
  readonly reserveFullSequence: boolean;
  /** A released block that has no hash is reused before any cached one. */
  readonly reuseUnhashedFirst: boolean;
}

/** Deployment settings, sized and costed. Plain data, so it can be sent to a worker thread. */
export interface Deployment {
  readonly model: string;
  readonly gpu: string;
  readonly tp: number;
  readonly replicas: number;
  readonly blockSize: number;
  /** Per replica, counting the null block, as vLLM's `num_gpu_blocks` does. */
  readonly gpuBlocks: number;
  /** What one replica can hold: every block but the null block. */
  readonly kvTokens: number;
  readonly kvBytesPerTokenPerGpu: number;
  readonly maxModelLen: number;
  readonly maxNumBatchedTokens: number;
  readonly maxNumSeqs: number;
  /** The most tokens of one request in a step; 0 for no cap. */
  readonly longPrefillTokenThreshold: number;
  /** The share of the pool that admissions must leave free. */
  readonly watermark: number;
  readonly rules: SchedulerRules;
  /** Per replica; 0 without a host tier. */
  readonly hostBlocks: number;
  /** Bytes of one block, over all of a replica's GPUs. */
  readonly blockBytes: number;
  readonly hostLoadPsPerBlock: number;
  /** Whether output blocks are copied to the host as well as prompt blocks. */
  readonly hostStoresOutput: boolean;
  readonly stepCost: StepCost;
  readonly stepCostSource: 'fitted' | 'data sheet' | 'calibrated';
  /** What the engine only approximates about this deployment. Every result repeats them. */
  readonly caveats: readonly string[];
}
