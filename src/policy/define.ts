import type { DispatchPolicy, EvictionPolicy, OrderPolicy, PolicyContext } from './contract.js';

type ParameterValues = Record<string, number | string | boolean>;

/** What a policy file exports by default. An axis that is left out behaves as vLLM does. */
export interface PolicyDefinition<Values extends ParameterValues = ParameterValues> {
  readonly summary?: string;
  /** Names and default values. `./mine.ts:seat=5` sets one, to a value of the default's type. */
  readonly parameters?: Values;
  /** A predictor's name or a model file; `none` if it reads no forecast, or `oracle`. */
  readonly predictor?: string;
  /** Called once for a cluster. Without `route` sessions are hashed; without `admit` none is held. */
  dispatch?(context: PolicyContext, parameters: Values): Partial<DispatchPolicy>;
  /** Called once for each replica. */
  order?(context: PolicyContext, parameters: Values): OrderPolicy;
  eviction?(context: PolicyContext, parameters: Values): EvictionPolicy;
}

/** Only gives a policy file its types: exporting the object itself works too. */
export function definePolicy<Values extends ParameterValues>(
  definition: PolicyDefinition<Values>,
): PolicyDefinition<Values> {
  return definition;
}
