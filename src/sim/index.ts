export type { Comparison } from './comparison.js';
export type {
  CacheSample,
  Eviction,
  ReplicaResult,
  RequestRows,
  RunResult,
  Simulation,
  Timeline,
} from './result.js';
export { type SimulationSettings, simulationSettings } from './settings.js';
export { type SimulateOptions, simulate } from './simulate.js';
