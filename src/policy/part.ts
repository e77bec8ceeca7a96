import type { z } from 'zod';
import type { DispatchPolicy, EvictionPolicy, OrderPolicy, PolicyContext } from './contract.js';

export const AXES = ['dispatch', 'order', 'eviction'] as const;
export type Axis = (typeof AXES)[number];

/** Names that every policy takes, and that no parameter may have. */
export const RESERVED = [...AXES, 'router', 'predictor'] as const;

export interface Axes {
  /** Without `route` sessions are hashed to replicas, and without `admit` nothing is held. */
  dispatch: Partial<DispatchPolicy>;
  order: OrderPolicy;
  eviction: EvictionPolicy;
}

/** One choice on one axis. */
export interface Part<Made, Schema extends z.ZodObject = z.ZodObject> {
  readonly summary: string;
  /** The paper or code that it follows, and where it does not. */
  readonly source: string;
  readonly departures: readonly string[];
  /** Each has a default and a description. */
  readonly parameters: Schema;
  /** The predictor that it reads unless told otherwise; absent if it reads no forecast. */
  readonly predictor?: string;
  create(context: PolicyContext, parameters: z.output<Schema>): Made;
}

export type Parts = { readonly [A in Axis]?: Part<Axes[A]> };

/** Infers the type of the parameters from their schema. */
export function definePart<Made, Schema extends z.ZodObject>(
  part: Part<Made, Schema>,
): Part<Made, Schema> {
  return part;
}
