import { z } from 'zod';
import { InputError, unknownChoice } from '../base/errors.js';
import { ROUTERS } from './dispatch/routers.js';
import { AXES, type Axes, type Axis, type Part, type Parts, RESERVED } from './part.js';
import type { Plugin } from './plugin.js';
import { PARTS, PRESETS } from './registry.js';
import { isPolicyFile, parseSpec, type Setting, settingKey } from './spec.js';

/** What a spec asks for, with every name looked up and every value checked. */
export interface Recipe {
  readonly summary: string | undefined;
  readonly parts: Parts;
  /** The name or the file of each part. */
  readonly choices: Readonly<Record<Axis, string>>;
  /** The parameters of all its parts. Parts that share a name share its value. */
  readonly values: Readonly<Record<string, unknown>>;
  readonly router: keyof typeof ROUTERS | undefined;
  readonly predictor: string | undefined;
  readonly unlimitedCache: boolean;
}

type Settings = ReadonlyMap<string, Setting>;

export async function readRecipe(spec: string): Promise<Recipe> {
  const { base, settings: given } = parseSpec(spec);
  const isFile = base !== undefined && isPolicyFile(base);
  const preset = base === undefined || isFile ? undefined : lookUp('policy', base, PRESETS);
  const plugin = isFile ? await loadFile(base) : undefined;
  const settings = new Map([...(preset ? parseSpec(preset.mix).settings : []), ...given]);
  const parts: Parts = {
    dispatch: await partFor('dispatch', settings, plugin?.parts),
    order: await partFor('order', settings, plugin?.parts),
    eviction: await partFor('eviction', settings, plugin?.parts),
  };
  const schemas: Record<string, z.ZodType> = Object.assign(
    {},
    ...AXES.map((axis) => parts[axis]?.parameters.shape),
  );
  refuseUnknown(spec, given, [...Object.keys(schemas), ...RESERVED]);
  const router = settings.get('router')?.value.toLowerCase();
  if (router !== undefined) lookUp('router', router, ROUTERS);
  const readsForecast = AXES.some((axis) => parts[axis]?.predictor);
  const choiceOf = (axis: Axis): string => {
    const names = Object.keys(PARTS[axis]);
    return names.find((name) => PARTS[axis][name] === parts[axis]) ?? parts[axis]?.source ?? '';
  };
  return {
    summary: (preset ?? plugin)?.summary,
    parts,
    choices: {
      dispatch: choiceOf('dispatch'),
      order: choiceOf('order'),
      eviction: choiceOf('eviction'),
    },
    values: readValues(spec, settings, schemas),
    router: router as Recipe['router'],
    // A preset's predictor goes with the part that read it.
    predictor: (readsForecast ? settings : given).get('predictor')?.value,
    unlimitedCache: preset?.unlimitedCache ?? false,
  };
}

async function loadFile(path: string): Promise<Plugin> {
  const { loadPlugin } = await import('./plugin.js');
  return loadPlugin(path);
}

async function partFor<A extends Axis>(
  axis: A,
  settings: Settings,
  base: Parts | undefined,
): Promise<Part<Axes[A]> | undefined> {
  const choice = settings.get(axis)?.value;
  if (choice === undefined) return base?.[axis];
  if (!isPolicyFile(choice)) return lookUp<Part<Axes[A]> | undefined>(axis, choice, PARTS[axis]);
  const part = (await loadFile(choice)).parts[axis];
  if (!part) throw new InputError(`${choice}: the policy has no ${axis}`);
  return part;
}

function lookUp<T>(what: string, name: string, choices: Readonly<Record<string, T>>): T {
  const key = name.toLowerCase();
  if (!Object.hasOwn(choices, key)) throw unknownChoice(what, name, Object.keys(choices));
  return choices[key];
}

function refuseUnknown(spec: string, given: Settings, names: readonly string[]): void {
  const known = new Set(names.map(settingKey));
  for (const [key, { name }] of given) {
    if (known.has(key)) continue;
    throw new InputError(`policy "${spec}": ${unknownChoice('parameter', name, names).message}`);
  }
}

function readValues(
  spec: string,
  settings: Settings,
  schemas: Record<string, z.ZodType>,
): Record<string, unknown> {
  const entries = Object.entries(schemas).map(([name, schema]) => {
    const text = settings.get(settingKey(name))?.value;
    const parsed = z.safeParse(schema, text && asTypeOf(schema.parse(undefined), text));
    if (parsed.success) return [name, parsed.data];
    const cause = parsed.error.issues[0].message;
    throw new InputError(`policy "${spec}": ${name} ${cause}, not "${text}"`);
  });
  return Object.fromEntries(entries);
}

/** Text that does not read as the default's type is left for the schema to refuse. */
function asTypeOf(fallback: unknown, text: string): unknown {
  if (typeof fallback === 'number') return Number(text);
  const isFlag = typeof fallback === 'boolean' && /^(true|false)$/i.test(text);
  return isFlag ? text.toLowerCase() === 'true' : text;
}
