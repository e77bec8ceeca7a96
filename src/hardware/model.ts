/** How a weight matrix is stored. Each type has kernels, and so a speed, of its own. */
export type WeightType = 'bf16' | 'fp8' | 'int8' | 'int4' | 'mxfp4' | 'nvfp4';

export interface WeightFormat {
  readonly type: WeightType;
  /** Of one weight, with its share of the scales. */
  readonly bytes: number;
}

/** The formats of the routed experts and of the other layers. Embeddings are always 16-bit. */
export interface Weights {
  readonly dense: WeightFormat;
  readonly experts: WeightFormat;
}

/** Layers whose attention has one shape. */
export interface Attention {
  readonly layers: number;
  readonly heads: number;
  readonly kvHeads: number;
  readonly keyDim: number;
  readonly valueDim: number;
}

/** Multi-head latent attention caches one compressed vector per token, whole on every GPU. */
export interface Latent {
  /** 0 where queries are not compressed. */
  readonly queryRank: number;
  readonly kvRank: number;
  readonly ropeDim: number;
  /** Per token and layer, for the indexer of sparse attention; 0 without one. */
  readonly indexBytes: number;
}

/** Linear-attention, Mamba or convolution layers: a state of fixed size for each sequence. */
export interface Recurrent {
  readonly layers: number;
  /** Per layer and sequence, over all GPUs. */
  readonly stateBytes: number;
  readonly inWidth: number;
  readonly outWidth: number;
}

export interface Experts {
  readonly layers: number;
  readonly count: number;
  readonly perToken: number;
  readonly width: number;
  /** Of the experts that every token passes through, together; 0 without any. */
  readonly sharedWidth: number;
}

/** What sizing and step time need to know of a model. */
export interface Model {
  readonly name: string;
  readonly hidden: number;
  readonly vocabulary: number;
  readonly tiedEmbeddings: boolean;
  readonly maxLength: number;
  /** The layers that attend to the whole context, and so the only ones whose cache grows. */
  readonly full: Attention;
  readonly latent?: Latent;
  readonly sliding?: Attention & { readonly window: number };
  readonly recurrent?: Recurrent;
  /** The feed-forward layers that have no experts. */
  readonly dense: { readonly layers: number; readonly width: number };
  readonly experts?: Experts;
  /** Whether a feed-forward layer has a gate: three matrices rather than two. */
  readonly gated: boolean;
  readonly weights: Weights;
  /** What reading the model's config had to assume. */
  readonly caveats: readonly string[];
}

const WEIGHT_BYTES: Record<WeightType, number> = {
  bf16: 2,
  fp8: 1,
  int8: 1,
  int4: 0.5 + 2.5 / 128,
  mxfp4: 0.5 + 1 / 32,
  nvfp4: 0.5 + 1 / 16,
};

export function weightFormat(type: WeightType): WeightFormat {
  return { type, bytes: WEIGHT_BYTES[type] };
}
