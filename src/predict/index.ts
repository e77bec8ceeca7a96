export type { Forecast, GapFacts, Predictor, ToolCall } from './contract.js';
export { GapHistory } from './history.js';
export { type PredictorModel, type PredictorName, writePredictorModel } from './model.js';
export { DEFAULT_PREDICTOR, loadPredictor, PREDICTORS } from './predictors.js';
export type { Scores } from './scores.js';
export { type HeldOutScores, type Training, type TrainOptions, trainPredictors } from './train.js';
