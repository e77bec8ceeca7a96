export { type Calibration, writeCalibration } from '../../hardware/calibration-file.js';
export { type CalibrationResult, calibrate } from './calibrate.js';
export { readTimings } from './read-timings.js';
export type { TimedRequest, TimedRun } from './timed-run.js';
