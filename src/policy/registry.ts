import { cachewiseEviction } from './eviction/cachewise.js';
import { prefixOrder } from './order/prefix.js';
import type { Axes, Axis, Part } from './part.js';

/** The choices on each axis. The first is what vLLM does, which needs no part. */
export const PARTS: { readonly [A in Axis]: Readonly<Record<string, Part<Axes[A]> | undefined>> } =
  {
    dispatch: {
      'at-once': undefined,
    },
    order: {
      fcfs: undefined,
      prefix: prefixOrder,
    },
    eviction: {
      lru: undefined,
      cachewise: cachewiseEviction,
    },
  };

export interface Preset {
  readonly summary: string;
  /** As it would be written on the command line. */
  readonly mix: string;
  readonly unlimitedCache?: boolean;
}

export const PRESETS: Readonly<Record<string, Preset>> = {
  vllm: { summary: 'First come, first served, and LRU', mix: 'order=fcfs:eviction=lru' },
  prefix: { summary: 'Fewest missing blocks first, and LRU', mix: 'order=prefix' },
  cachewise: {
    summary: 'Fewest missing blocks first; evicts by expected tool time',
    mix: 'order=prefix:eviction=cachewise',
  },
  'cachewise-oracle': {
    summary: 'CacheWise, told the true length of every gap',
    mix: 'order=prefix:eviction=cachewise:predictor=oracle:humansFirst=false',
  },
  'infinite-cache': {
    summary: 'vLLM with a pool that never fills',
    mix: 'order=fcfs:eviction=lru',
    unlimitedCache: true,
  },
};
