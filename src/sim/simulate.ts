import type { z } from 'zod';
import { InputError } from '../base/errors.js';
import { parseSettings } from '../base/settings.js';
import type { EngineFactory } from '../engine/contract.js';
import { createEngine, longestSequence } from '../engine/engine.js';
import type { Deployment } from '../hardware/deployment.js';
import { resolveDeployment } from '../hardware/resolve.js';
import { policyContext, runsOn } from '../policy/context.js';
import type { Policy } from '../policy/contract.js';
import type { Trace } from '../trace/model.js';
import { Cluster, type ClusterSetup } from './cluster.js';
import type { Simulation } from './result.js';
import { simulationSettings } from './settings.js';
import { summarizeRun } from './summary.js';
import { TimelineRecorder } from './timeline.js';
import { backlogWarnings, runWarnings } from './warnings.js';
import { planWorkload } from './workload.js';

const UNLIMITED_BLOCKS = 2 ** 30;

export interface SimulateOptions {
  /** Used in place of the deployment that the settings describe. */
  readonly deployment?: Deployment;
  /** Also records what the caches hold over time, and whom they evict. */
  readonly timeline?: boolean;
  readonly onProgress?: (fraction: number) => void;
}

/** Lets tests and benchmarks put the specification in the engine's place, or turn leaps off. */
export interface EngineChoice {
  readonly createEngine: EngineFactory;
  readonly leaps: boolean;
}

export type SimulateSettings = z.input<typeof simulationSettings>;

/** Replays a trace under one policy. The same arguments always give the same figures. */
export function simulate(
  trace: Trace,
  policy: Policy,
  settings: SimulateSettings = {},
  options: SimulateOptions = {},
): Simulation {
  return simulateWith({ createEngine, leaps: true }, trace, policy, settings, options);
}

export function simulateWith(
  engine: EngineChoice,
  trace: Trace,
  policy: Policy,
  input: SimulateSettings,
  options: SimulateOptions = {},
): Simulation {
  if (typeof policy?.name !== 'string') {
    throw new InputError(
      'the policy must be an object with a name, as `await resolvePolicy(spec)` gives',
    );
  }
  const startedAt = process.cpuUsage();
  const settings = parseSettings(simulationSettings, input);
  const deployment = options.deployment ?? resolveDeployment(settings);
  const simulated = policy.unlimitedCache ? withUnlimitedCache(deployment) : deployment;
  const timeline = options.timeline ? new TimelineRecorder(trace, simulated) : undefined;
  const setup: ClusterSetup = {
    createEngine: engine.createEngine,
    leaps: engine.leaps,
    trace,
    policy,
    settings,
    timeline,
    deployment: simulated,
    workload: planWorkload(trace, settings),
    policyContext: policyContext(simulated, settings.maxHold),
    // A bound with an unlimited cache rejects what the others do, so that all run the same requests.
    longestSequence: Math.min(deployment.maxModelLen, longestSequence(deployment)),
    onProgress: options.onProgress,
  };
  const cluster = new Cluster(setup);
  cluster.run();
  const { rows } = cluster.ledger;
  const figures = summarizeRun(cluster, rows, setup);
  const { user, system } = process.cpuUsage(startedAt);
  return {
    result: {
      policy: policy.name,
      runsOn: runsOn(policy, setup.policyContext),
      ...figures,
      simCpuSeconds: (user + system) / 1e6,
    },
    deployment,
    rows,
    timeline: timeline && { cache: timeline.cache, evictions: timeline.evictions },
    warnings: [
      ...setup.workload.warnings,
      ...backlogWarnings(policy, setup.workload, cluster.ledger),
      ...runWarnings(trace, policy, deployment, cluster.ledger),
    ],
  };
}

function withUnlimitedCache(deployment: Deployment): Deployment {
  const kvTokens = (UNLIMITED_BLOCKS - 1) * deployment.blockSize;
  return { ...deployment, gpuBlocks: UNLIMITED_BLOCKS, kvTokens, hostBlocks: 0, watermark: 0 };
}
