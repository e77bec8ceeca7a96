import { unknownChoice } from '../base/errors.js';
import type { Predictor } from './contract.js';
import { GlobalPredictor } from './global.js';
import { ToolPredictor } from './tool.js';

/** The built-in predictors, from the simplest up, each with a one-line summary. */
export const PREDICTORS = {
  global: 'One curve for all tool calls, and one for people',
  tool: 'A curve for each tool name',
  cachewise: "A curve for each cluster of a tool's arguments (TF-IDF and k-means), as in CacheWise",
  hazard: "A small network that reads the tool, its arguments and the session's own history",
} as const;
export type PredictorName = keyof typeof PREDICTORS;

/** Returns a factory of fresh predictors, which share nothing that they learn. */
export function loadPredictor(nameOrModelFile: string): () => Predictor {
  if (!Object.hasOwn(PREDICTORS, nameOrModelFile)) {
    throw unknownChoice('predictor', nameOrModelFile, Object.keys(PREDICTORS));
  }
  return nameOrModelFile === 'global' ? () => new GlobalPredictor() : () => new ToolPredictor();
}
