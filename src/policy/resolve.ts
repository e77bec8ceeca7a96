import { InputError } from '../base/errors.js';
import type { DispatchPolicy, Policy, PolicyContext } from './contract.js';
import { ROUTERS, sendAtOnce, sessionHash } from './dispatch/routers.js';
import { AXES } from './part.js';
import { type Recipe, readRecipe } from './recipe.js';
import type { PolicyDefaults } from './settings.js';

/**
 * Builds the policy that `spec` names: a preset or a file, then any `:name=value` settings, as in
 * `cachewise:aging=30`, `order=hrrn:eviction=cachewise` or `./mine.ts:seat=5`. The same spec builds
 * the same policy in any thread, and the policy keeps no state between the runs that use it.
 */
export async function resolvePolicy(spec: string, defaults: PolicyDefaults = {}): Promise<Policy> {
  return buildPolicy(spec, await readRecipe(spec), defaults);
}

export function buildPolicy(spec: string, recipe: Recipe, defaults: PolicyDefaults): Policy {
  const { parts, values } = recipe;
  const { order, eviction } = parts;
  const router = recipe.router ?? defaults.router;
  return {
    name: spec,
    summary: recipe.summary,
    predictor: predictorOf(spec, recipe, defaults),
    unlimitedCache: recipe.unlimitedCache,
    dispatch:
      parts.dispatch || router ? (context) => dispatchOf(recipe, router, context) : undefined,
    order: order && ((context) => order.create(context, values)),
    eviction: eviction && ((context) => eviction.create(context, values)),
  };
}

function predictorOf(spec: string, recipe: Recipe, defaults: PolicyDefaults): string {
  const own = AXES.flatMap((axis) => recipe.parts[axis]?.predictor ?? []);
  if (own.length > 0) {
    return recipe.predictor ?? (own.includes('oracle') ? 'oracle' : (defaults.predictor ?? own[0]));
  }
  if (recipe.predictor === undefined || recipe.predictor === 'none') return 'none';
  throw new InputError(`policy "${spec}": it reads no forecast, so it takes no predictor`);
}

function dispatchOf(
  { parts, values }: Recipe,
  router: Recipe['router'],
  context: PolicyContext,
): DispatchPolicy {
  const own = parts.dispatch?.create(context, values);
  return {
    route: router ? ROUTERS[router](context) : (own?.route?.bind(own) ?? sessionHash()),
    admit: own?.admit?.bind(own) ?? sendAtOnce,
    onFinish: own?.onFinish?.bind(own),
    onForget: own?.onForget?.bind(own),
  };
}
