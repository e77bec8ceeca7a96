import { resolveDeployment } from '../hardware/resolve.js';
import { deploymentSettings } from '../hardware/settings.js';
import { policyContext, runsOn } from './context.js';
import type { RunsOn } from './contract.js';
import { ROUTERS } from './dispatch/routers.js';
import { AXES, type Axis, type Part } from './part.js';
import { readRecipe } from './recipe.js';
import { PARTS, PRESETS } from './registry.js';
import { buildPolicy } from './resolve.js';
import { maxHoldSetting } from './settings.js';

export interface PolicyDescription {
  readonly name: string;
  readonly summary: string;
  readonly runsOn: RunsOn;
  readonly predictor: string;
  readonly axes: readonly AxisDescription[];
}

export interface AxisDescription {
  readonly axis: Axis;
  /** A name that `axis=name` takes, or the path of a file. */
  readonly choice: string;
  readonly summary: string;
  readonly source: string;
  readonly departures: readonly string[];
  readonly parameters: readonly { name: string; value: unknown; description: string }[];
}

/** What a spec stands for: its label, its choice on each axis, their sources and their parameters. */
export async function describePolicy(spec: string): Promise<PolicyDescription> {
  const recipe = await readRecipe(spec);
  const policy = buildPolicy(spec, recipe, {});
  const deployment = resolveDeployment(deploymentSettings.parse({}));
  return {
    name: spec,
    summary: recipe.summary ?? '',
    runsOn: runsOn(policy, policyContext(deployment, maxHoldSetting.parse(undefined))),
    predictor: policy.predictor ?? 'none',
    axes: AXES.map((axis) => {
      const { summary, source, departures, parameters } = recipe.parts[axis] ?? STOCK[axis];
      return {
        axis,
        choice: recipe.choices[axis],
        summary,
        source,
        departures,
        parameters: Object.entries(parameters?.shape ?? {}).map(([name, schema]) => ({
          name,
          value: recipe.values[name],
          description: schema.description ?? '',
        })),
      };
    }),
  };
}

export function listPolicies(): Promise<PolicyDescription[]> {
  return Promise.all(Object.keys(PRESETS).map(describePolicy));
}

type About = Pick<Part<unknown>, 'summary' | 'source' | 'departures'> & { parameters?: undefined };

const source = "vLLM's V1 scheduler and block pool";
const STOCK: Record<Axis, About> = {
  dispatch: {
    summary: 'Every request is sent at once, and a session stays on the replica that it hashes to',
    source: 'any router with session affinity',
    departures: [],
  },
  order: {
    summary: 'First come, first served',
    source,
    departures: ['Asynchronous scheduling is not modelled.'],
  },
  eviction: {
    summary: 'The blocks that were released first are evicted first',
    source,
    departures: [],
  },
};

/** The choices on each axis, and the routers, by the names that a mix of axes takes. */
export function listAxes(): Record<string, string[]> {
  const axes = Object.entries({ ...PARTS, router: ROUTERS });
  return Object.fromEntries(axes.map(([axis, choices]) => [axis, Object.keys(choices)]));
}
