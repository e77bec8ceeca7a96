import type { Attention, Model } from './model.js';

/** `count` weight matrices that each turn `inputs` numbers into `outputs`. */
export interface Matrix {
  readonly count: number;
  readonly inputs: number;
  readonly outputs: number;
}

/** One GPU's heads. With more GPUs than KV heads, vLLM gives each GPU a copy of one. */
export function shardAttention<T extends Attention>(attention: T, tp: number): T {
  return {
    ...attention,
    heads: attention.heads / tp,
    kvHeads: Math.max(1, attention.kvHeads / tp),
  };
}

/** Whether vLLM can divide the model's heads among `tp` GPUs. */
export function splitsOver({ full, sliding }: Model, tp: number): boolean {
  return [full, sliding ?? full].every(
    ({ heads, kvHeads }) => heads % tp === 0 && (kvHeads % tp === 0 || tp % kvHeads === 0),
  );
}

/** One GPU's part of the matrices that every token passes through, the embeddings left out. */
export function denseMatrices(model: Model, tp: number): Matrix[] {
  const { hidden, full, sliding, recurrent, dense, experts } = model;
  const through = (count: number, inWidth: number, outWidth: number): Matrix[] => [
    { count, inputs: hidden, outputs: inWidth / tp },
    { count, inputs: outWidth / tp, outputs: hidden },
  ];
  const feedForward = (count: number, width: number): Matrix[] =>
    through(count, width * (model.gated ? 2 : 1), width);
  return [
    ...attentionMatrices(model, shardAttention(full, tp)),
    ...(sliding ? attentionMatrices(model, shardAttention(sliding, tp)) : []),
    ...(recurrent ? through(recurrent.layers, recurrent.inWidth, recurrent.outWidth) : []),
    ...feedForward(dense.layers, dense.width),
    ...(experts ? feedForward(experts.layers, experts.sharedWidth) : []),
    ...(experts ? [{ count: experts.layers, inputs: hidden, outputs: experts.count }] : []),
  ].filter(({ count, inputs, outputs }) => count * inputs * outputs > 0);
}

/** One GPU's part of the weights of one routed expert. */
export function expertParameters({ hidden, experts, gated }: Model, tp: number): number {
  return ((gated ? 3 : 2) * hidden * (experts?.width ?? 0)) / tp;
}

export function weightBytesPerGpu(model: Model, tp: number): number {
  const { experts, weights } = model;
  const dense = denseMatrices(model, tp).reduce(
    (sum, { count, inputs, outputs }) => sum + count * inputs * outputs,
    0,
  );
  const routed = experts ? experts.layers * experts.count * expertParameters(model, tp) : 0;
  const embeddings = ((model.tiedEmbeddings ? 1 : 2) * model.vocabulary * model.hidden) / tp;
  return dense * weights.dense.bytes + routed * weights.experts.bytes + embeddings * 2;
}

function attentionMatrices({ hidden, latent }: Model, shard: Attention): Matrix[] {
  const { layers: count, heads, kvHeads, keyDim, valueDim } = shard;
  const output = { count, inputs: heads * valueDim, outputs: hidden };
  if (!latent) {
    const outputs = heads * keyDim + kvHeads * (keyDim + valueDim);
    return [{ count, inputs: hidden, outputs }, output];
  }
  const { queryRank, kvRank, ropeDim } = latent;
  return [
    { count, inputs: hidden, outputs: queryRank + kvRank + ropeDim },
    { count, inputs: queryRank || hidden, outputs: heads * keyDim },
    { count, inputs: kvRank, outputs: heads * (keyDim - ropeDim + valueDim) },
    output,
  ];
}
