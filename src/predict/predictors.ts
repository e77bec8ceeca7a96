import { existsSync } from 'node:fs';
import { unknownChoice } from '../base/errors.js';
import { CachewisePredictor } from './cachewise.js';
import type { Predictor } from './contract.js';
import { GlobalPredictor } from './global.js';
import { HazardPredictor } from './hazard.js';
import {
  PREDICTOR_NAMES,
  type PredictorModel,
  type PredictorName,
  readPredictorModel,
} from './model.js';
import { ToolPredictor } from './tool.js';

export type { PredictorName };

/** The built-in predictors, from the simplest up, each with a one-line summary. */
export const PREDICTORS = {
  global: 'One curve for all tool calls, and one for people',
  tool: 'A curve for each tool name',
  cachewise: "A curve for each cluster of a tool's arguments (TF-IDF and k-means), as in CacheWise",
  hazard: "A small network that reads the tool, its arguments and the session's own history",
} as const satisfies Record<PredictorName, string>;

/** Most of what any of them gains over `global` in ranking, at a small part of the cost. */
export const DEFAULT_PREDICTOR: PredictorName = 'tool';

/** Starts from the model, which it does not change, or else from the prior. */
export function createPredictor(
  name: PredictorName,
  model?: Pick<PredictorModel, PredictorName>,
): Predictor {
  if (name === 'global') return new GlobalPredictor(model?.global);
  const tools = new ToolPredictor(model?.tool);
  if (name === 'cachewise') return new CachewisePredictor(tools, model?.cachewise);
  return name === 'hazard' ? new HazardPredictor(tools, model?.hazard) : tools;
}

/**
 * Takes a predictor's name, a model file (for its best predictor), or both, as `model.json:tool`.
 * Returns a factory of fresh predictors, which share nothing that they learn.
 */
export function loadPredictor(nameOrModelFile: string): () => Predictor {
  if (isName(nameOrModelFile)) return () => createPredictor(nameOrModelFile);
  const suffix = existsSync(nameOrModelFile) ? null : /^(.+):([\w-]*)$/.exec(nameOrModelFile);
  const [, path, name] = suffix ?? ['', nameOrModelFile, undefined];
  if (!/[./\\]/.test(path) && !existsSync(path)) {
    throw unknownChoice('predictor', nameOrModelFile, [...PREDICTOR_NAMES, 'or a model file']);
  }
  if (name !== undefined && !isName(name)) throw unknownChoice('predictor', name, PREDICTOR_NAMES);
  const model = readPredictorModel(path);
  return () => createPredictor(name ?? model.best, model);
}

function isName(text: string): text is PredictorName {
  return Object.hasOwn(PREDICTORS, text);
}
