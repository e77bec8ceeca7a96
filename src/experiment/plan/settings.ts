import { z } from 'zod';
import { flagGroup, numberBetween, wholeNumber } from '../../base/settings.js';
import { policySetting } from '../../policy/settings.js';
import { loadSettings } from '../../sim/settings.js';
import { type ListInput, listsOf, trialSettings, workersSetting } from '../grid.js';
import { objectiveSettings } from '../objectives.js';

/** The settings in which candidates may differ: the policy's, and those of one replica. */
export const candidateSettings = trialSettings.omit({
  replicas: true,
  concurrency: true,
  rate: true,
  arrivals: true,
  draw: true,
  humans: true,
  maxGap: true,
  seed: true,
  suffixError: true,
});

export const PRICE = /^(?:(.+?)\s*=\s*)?\$?(\d*\.?\d+)$/;

const aboutDemand = flagGroup('Demand');
const aboutObjectives = flagGroup('Objectives');
const aboutPrices = flagGroup('Prices');
const aboutLoad = flagGroup('Load');

const priceError = 'must be dollars an hour, as in 3.50 or h200=3.50';

export const planSettings = z.object({
  sessions: wholeNumber(1, 100_000)
    .optional()
    .meta(aboutDemand('find the cheapest fleet for this many root sessions at once')),
  developers: wholeNumber(1, 100_000)
    .optional()
    .meta(aboutDemand('or for this many developers, all at work in the same hour')),
  sessionsPerDeveloper: numberBetween(0.001, 1000)
    .optional()
    .meta(aboutDemand("a developer's mean number of live sessions (default: the trace's)")),
  spares: wholeNumber(0, 100)
    .default(1)
    .meta(aboutDemand('replicas that the fleet must be able to lose')),
  ...objectiveSettings.shape,
  maxRejected: numberBetween(0, 0.99)
    .default(0.1)
    .meta(aboutObjectives('the share of requests that may be too long to run', 'share')),
  price: z
    .array(
      z
        .union([z.string(), z.number()], { error: priceError })
        .refine((price) => PRICE.test(String(price).trim()), { error: priceError }),
    )
    .default([])
    .meta(aboutPrices('dollars for a GPU-hour (default: illustrative)', 'gpu=dollars')),
  hostPrice: numberBetween(0, 1000)
    .default(0.004)
    .meta(aboutPrices('dollars for a GiB-hour of host cache', 'dollars')),
  ...listsOf({
    ...candidateSettings.shape,
    policy: policySetting.meta({
      group: 'Policy',
      description:
        'presets, mixes of axes or your own files (default: vllm and keepwarm, and for a fleet vllm:router=cache-aware)',
    }),
  }),
  ...loadSettings.pick({ humans: true, maxGap: true, seed: true, suffixError: true }).shape,
  seeds: wholeNumber(3, 100).default(8).meta(aboutLoad('resamples of the sessions')),
  draw: wholeNumber(1, 10_000_000)
    .optional()
    .meta(aboutLoad('sessions in a resample (default: enough for a narrow interval)')),
  workers: workersSetting,
});

export type PlanSettings = ListInput<typeof planSettings>;
export type ParsedPlanSettings = z.output<typeof planSettings>;
