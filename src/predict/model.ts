/** The model file: what all four predictors have learnt, as JSON. */
import { z } from 'zod';
import { InputError } from '../base/errors.js';
import { readJsonFile, writeAtomically } from '../base/files.js';
import { parseContent } from '../base/settings.js';
import { cachewiseSchema } from './cachewise.js';
import { globalSchema } from './global.js';
import { weightsSchema } from './network.js';
import { toolSchema } from './tool.js';

export const MODEL_FORMAT = 'kvsim-predictors';
/** The bins, the families, the hashing of terms and the network's features are all part of it. */
export const MODEL_VERSION = 1;

export const PREDICTOR_NAMES = ['global', 'tool', 'cachewise', 'hazard'] as const;
export type PredictorName = (typeof PREDICTOR_NAMES)[number];

const modelSchema = z.object({
  format: z.literal(MODEL_FORMAT),
  version: z.literal(MODEL_VERSION),
  trainedOn: z.object({ sessions: z.int(), gaps: z.int(), synthetic: z.boolean() }),
  /** The predictor that the file's bare name stands for. */
  best: z.enum(PREDICTOR_NAMES),
  global: globalSchema,
  /** `cachewise` and `hazard` refine these curves. */
  tool: toolSchema,
  cachewise: cachewiseSchema,
  hazard: weightsSchema,
});
export type PredictorModel = z.infer<typeof modelSchema>;

const headerSchema = z.object({ format: z.literal(MODEL_FORMAT), version: z.unknown() });

export function readPredictorModel(path: string): PredictorModel {
  const content = readJsonFile(path);
  const header = headerSchema.safeParse(content).data;
  if (!header) throw new InputError(`${path}: not a model file written by "kvsim train"`);
  if (typeof header.version === 'number' && header.version > MODEL_VERSION) {
    throw new InputError(
      `${path}: model format version ${header.version} is newer than this kvsim reads (${MODEL_VERSION}); upgrade kvsim`,
    );
  }
  return parseContent(modelSchema, content, path);
}

export function writePredictorModel(path: string, model: PredictorModel): Promise<void> {
  return writeAtomically(path, `${JSON.stringify(model)}\n`);
}
