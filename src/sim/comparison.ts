import type { Deployment } from '../hardware/deployment.js';
import type { RunResult } from './result.js';
import type { SimulationSettings } from './settings.js';

/** Several policies on one trace and one load: what `kvsim run --json` prints. */
export interface Comparison {
  readonly config: SimulationSettings & {
    readonly policy: readonly string[];
    readonly predictor?: string;
    readonly router?: string;
  };
  readonly deployment: Deployment;
  readonly trace: {
    readonly formats: readonly string[];
    readonly synthetic: boolean;
    readonly sessions: number;
    readonly requests: number;
  };
  readonly warnings: readonly string[];
  readonly results: readonly RunResult[];
}
