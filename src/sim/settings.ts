import { z } from 'zod';
import { DEFAULT_CONCURRENCY, DEFAULT_MAX_GAP } from '../base/defaults.js';
import { choice, flagGroup, numberBetween, wholeNumber } from '../base/settings.js';
import { deploymentSettings } from '../hardware/settings.js';
import { maxHoldSetting } from '../policy/settings.js';

const load = flagGroup('Load');

export const loadSettings = z.object({
  concurrency: wholeNumber(1, 1_000_000)
    .optional()
    .meta({ ...load(`root sessions at once (default: ${DEFAULT_CONCURRENCY})`), oneOf: 'load' }),
  rate: numberBetween(1e-6, 1e6)
    .optional()
    .meta({ ...load('start sessions at random, this many a second, instead'), oneOf: 'load' }),
  arrivals: choice(['recorded'])
    .optional()
    .meta({ ...load('start sessions at their recorded times instead', 'kind'), oneOf: 'load' }),
  draw: wholeNumber(1, 10_000_000)
    .optional()
    .meta(load('draw this many sessions with replacement, and measure in steady state')),
  humans: choice(['keep', 'cut'])
    .default('keep')
    .meta(load('replay waits for a person, or cut sessions into cold segments there', 'mode')),
  maxGap: numberBetween(0, 1e8).default(DEFAULT_MAX_GAP).meta(load('cap on every gap', 'seconds')),
  seed: wholeNumber(0, 2 ** 32 - 1)
    .default(1)
    .meta(load('seed for the order, the draws and the start times of sessions')),
  suffixError: numberBetween(0, 1)
    .default(0)
    .meta(load("relative standard error of the gateway's guess at a prompt's new tokens", 'share')),
});

/** Everything that a simulation depends on, besides its trace and its policy. */
export const simulationSettings = z.object({
  ...deploymentSettings.shape,
  ...loadSettings.shape,
  maxHold: maxHoldSetting,
});

export type LoadSettings = z.output<typeof loadSettings>;
export type SimulationSettings = z.output<typeof simulationSettings>;

/** Spells out the default load, so that a result records what was simulated. */
export function withLoad<Settings extends LoadSettings>(settings: Settings): Settings {
  if (settings.rate || settings.arrivals) return settings;
  return { ...settings, concurrency: settings.concurrency ?? DEFAULT_CONCURRENCY };
}
