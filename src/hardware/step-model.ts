import {
  type AttentionLayer,
  allReduceGbPerS,
  copyWork,
  decodeWork,
  expertWork,
  type KernelName,
  kernelSeconds,
  matmulWork,
  mixedDecodeWork,
  prefillWork,
  type Roofline,
  workSeconds,
} from './kernels.js';
import type { Attention } from './model.js';
import { denseMatrices, expertParameters, shardAttention } from './shard.js';
import { layerKvBytes, type Placement, stateBytesPerSequence } from './sizing.js';
import type { StepCost } from './step-cost.js';

/** What a step takes beyond its kernels: scheduling, preparing inputs, gaps between kernels. */
export interface Overhead {
  readonly stepUs: number;
  readonly requestUs: number;
}

export type KernelSource = (name: KernelName) => Roofline;

/** Close enough for straight lines to follow the rooflines. Past the last, time is proportional. */
const BATCH_TOKENS = [0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16_384];

/** The time per request of the output layer is its average up to a batch of this many. */
const TYPICAL_BATCH = 256;

/** Adds up the kernels that one GPU runs in a step. */
export function modelStepCost(
  placement: Placement,
  kernel: KernelSource,
  overhead: Overhead,
): StepCost {
  const attention = attentionSeconds(placement, kernel);
  const logits = (requests: number): number => logitsSeconds(placement, kernel, requests);
  const fixed = overhead.stepUs / 1e6 + attention.launches + logits(0);
  const batchSeconds = (tokens: number): number =>
    fixed +
    attention.perToken * tokens +
    matrixSeconds(placement, kernel, tokens) +
    elementwiseSeconds(placement, kernel, tokens) +
    blockCount(placement) * allReduceSeconds(placement, kernel, placement.model.hidden * tokens);
  const perRequest = (logits(TYPICAL_BATCH) - logits(0)) / TYPICAL_BATCH + attention.perRequest;
  return {
    batchTokens: BATCH_TOKENS,
    batchPs: BATCH_TOKENS.map((tokens) => picoseconds(batchSeconds(tokens))),
    requestPs: picoseconds(overhead.requestUs / 1e6 + perRequest),
    decodeContextPs: picoseconds(attention.perDecodeContext),
    mixedDecodeContextPs: picoseconds(mixedDecodeSeconds(placement, kernel)),
    prefillContextPs: picoseconds(attention.perPrefillContext),
    attentionPairPs: picoseconds(attention.perPair),
  };
}

function picoseconds(seconds: number): number {
  return Math.round(seconds * 1e12);
}

function matrixSeconds({ model, tp }: Placement, kernel: KernelSource, tokens: number): number {
  const { hidden, experts, weights } = model;
  const matmul = kernel(`matmul ${weights.dense.type}`);
  let seconds = 0;
  for (const { count, inputs, outputs } of denseMatrices(model, tp)) {
    const work = matmulWork(tokens, inputs, outputs, weights.dense.bytes);
    seconds += count * kernelSeconds(matmul, work);
  }
  if (!experts) return seconds;
  const parameters = expertParameters(model, tp);
  const layer = { ...experts, hidden, parameters, weightBytes: weights.experts.bytes };
  const routed = kernel(`experts ${weights.experts.type}`);
  return seconds + experts.layers * kernelSeconds(routed, expertWork(layer, tokens));
}

/** The output layer, gathering its parts (half the traffic of an all-reduce), and sampling. */
function logitsSeconds(placement: Placement, kernel: KernelSource, requests: number): number {
  const { model, tp } = placement;
  const { hidden, vocabulary } = model;
  return (
    kernelSeconds(kernel('matmul bf16'), matmulWork(requests, hidden, vocabulary / tp, 2)) +
    allReduceSeconds(placement, kernel, (requests * vocabulary) / 2) +
    kernelSeconds(kernel('elementwise'), copyWork(requests * vocabulary * 4))
  );
}

/** Each attention, recurrent or feed-forward block has a norm before it and an all-reduce after. */
function blockCount({ model: { full, sliding, recurrent, dense, experts } }: Placement): number {
  return [full, sliding, recurrent, dense, experts].reduce((n, part) => n + (part?.layers ?? 0), 0);
}

function elementwiseSeconds(placement: Placement, kernel: KernelSource, tokens: number): number {
  const { hidden, full, sliding, dense, experts } = placement.model;
  const { heads, kvHeads, keyDim } = shardAttention(full, placement.tp);
  const pass = (valuesPerToken: number): number =>
    kernelSeconds(kernel('elementwise'), copyWork(2 * valuesPerToken * tokens));
  const activation = (layers: number, width: number): number =>
    width > 0 ? layers * pass((3 * width) / placement.tp) : 0;
  return (
    blockCount(placement) * pass(4 * hidden) +
    (full.layers + (sliding?.layers ?? 0)) * pass(2 * (heads + kvHeads) * keyDim) +
    activation(dense.layers, dense.width) +
    (experts ? activation(experts.layers, experts.sharedWidth) : 0)
  );
}

function allReduceKernel({ tp, link }: Placement, kernel: KernelSource): Roofline {
  const [launchUs, gbPerS, ...rest] = kernel(`all-reduce ${tp === 2 ? 2 : tp <= 4 ? 4 : 8}`);
  const linked = link.gbPerS ? allReduceGbPerS(link.gbPerS, tp) : gbPerS;
  return [link.latencyUs ?? launchUs, linked, ...rest];
}

/** One all-reduce of `values` 16-bit numbers. */
function allReduceSeconds(placement: Placement, kernel: KernelSource, values: number): number {
  if (placement.tp === 1) return 0;
  return kernelSeconds(allReduceKernel(placement, kernel), copyWork(2 * values));
}

function attentionLayer(placement: Placement, attention: Attention): AttentionLayer {
  return {
    kvBytes: layerKvBytes(placement, attention),
    width: (attention.heads / placement.tp) * (attention.keyDim + attention.valueDim),
  };
}

/** An 8-bit cache and latent attention have other kernels, which keep decoding apart from prefill. */
function mixedDecodeSeconds(placement: Placement, kernel: KernelSource): number {
  const { model, gpu, kvType } = placement;
  if (!gpu.flashAttention2 || kvType !== 'bf16' || model.latent) return 0;
  const layer = attentionLayer(placement, model.full);
  const mixed = workSeconds(kernel('mixed bf16'), mixedDecodeWork(layer, 1));
  const alone = workSeconds(kernel('decode bf16'), decodeWork(layer, 1));
  return model.full.layers * Math.max(0, mixed - alone);
}

interface AttentionSeconds {
  launches: number;
  perToken: number;
  perRequest: number;
  perDecodeContext: number;
  perPrefillContext: number;
  perPair: number;
}

/** A sliding window is taken to be full, so it costs a constant per request and per token. */
function attentionSeconds(placement: Placement, kernel: KernelSource): AttentionSeconds {
  const { model, tp, kvType } = placement;
  const { full, sliding, latent } = model;
  const decode = kernel(`decode ${kvType}`);
  const prefill = kernel(`prefill ${kvType}`);
  const layer = (attention: Attention): AttentionLayer => attentionLayer(placement, attention);
  const read = (shape: AttentionLayer): number =>
    full.layers * workSeconds(decode, decodeWork(shape, 1));
  const attend = (attention: Attention, tokens: number, pairs: number): number =>
    attention.layers * workSeconds(prefill, prefillWork(layer(attention), tokens, pairs));
  const seconds = {
    launches: ((full.layers + (sliding?.layers ?? 0)) * decode[0]) / 1e6,
    perToken: attend(full, 1, 0) + (sliding ? attend(sliding, 1, sliding.window) : 0),
    perRequest: workSeconds(decode, copyWork(stateBytesPerSequence(placement))),
    perDecodeContext: read(layer(full)),
    perPrefillContext: read(layer(full)),
    perPair: attend(full, 0, 1),
  };
  if (!latent) return seconds;
  // Decoding attends to the latent vectors themselves; prefill first expands them for every head.
  const { kvRank, ropeDim } = latent;
  const heads = full.heads / tp;
  const expansion = matmulWork(1, kvRank, heads * (full.keyDim - ropeDim + full.valueDim), 0);
  seconds.perDecodeContext = read({ ...layer(full), width: heads * (2 * kvRank + ropeDim) });
  seconds.perPrefillContext += full.layers * workSeconds(kernel('matmul bf16'), expansion);
  return seconds;
}
