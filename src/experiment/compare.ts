import { z } from 'zod';
import { parseSettings, partFor } from '../base/settings.js';
import { formatPercent, plural } from '../base/text.js';
import { resolvePolicy } from '../policy/resolve.js';
import { policyDefaults, policySetting } from '../policy/settings.js';
import type { Comparison } from '../sim/comparison.js';
import type { RunResult, Simulation } from '../sim/result.js';
import { simulationSettings, withLoad } from '../sim/settings.js';
import { simulate } from '../sim/simulate.js';
import { countRootSessions, type Trace } from '../trace/model.js';
import { recordedHitRate, recordedReplicas } from '../trace/stats/recorded.js';

export const compareSettings = z.object({
  policy: z
    .array(policySetting)
    .min(1, { error: 'must name a policy' })
    .default(['vllm', 'prefix', 'cachewise']),
  ...policyDefaults.shape,
  ...simulationSettings.shape,
});

const LIKE_HIT_RATE = 0.1;

export type CompareSettings = z.input<typeof compareSettings>;

export interface CompareOptions {
  readonly timeline?: boolean;
  readonly onProgress?: (policy: string, fraction: number) => void;
  /** Receives each policy's rows and timeline, which the comparison does not keep. */
  readonly onSimulation?: (simulation: Simulation) => void;
}

/** Replays the same sessions under each policy: what `kvsim run` does. */
export async function comparePolicies(
  trace: Trace,
  input: CompareSettings = {},
  { timeline, onProgress, onSimulation }: CompareOptions = {},
): Promise<Comparison> {
  const config = withLoad(parseSettings(compareSettings, input));
  const policies = await Promise.all(config.policy.map((spec) => resolvePolicy(spec, config)));
  const settings = partFor(simulationSettings, config);
  const runs = policies.map((policy, index) => {
    const report = (fraction: number): void =>
      onProgress?.(policy.name, (index + fraction) / policies.length);
    report(0);
    const simulation = simulate(trace, policy, settings, { timeline, onProgress: report });
    onSimulation?.(simulation);
    const { result, deployment, warnings } = simulation;
    return { result, deployment, warnings };
  });
  const { deployment } = runs[0];
  const warnings = [
    ...trace.warnings,
    ...deployment.caveats,
    ...runs.flatMap((run) => run.warnings),
    ...(config.arrivals
      ? unlikeRecording(
          trace,
          runs.map((run) => run.result),
        )
      : []),
  ];
  return {
    config,
    deployment,
    trace: {
      formats: trace.formats,
      synthetic: trace.synthetic,
      sessions: countRootSessions(trace),
      requests: trace.requests.count,
    },
    warnings: [...new Set(warnings)],
    results: runs.map((run) => run.result),
  };
}

/** A gateway's recording, replayed at its own times, should hit as it did under some policy. */
function unlikeRecording(trace: Trace, results: readonly RunResult[]): string[] {
  const replicas = recordedReplicas(trace);
  const recorded = replicas > 0 ? recordedHitRate(trace) : null;
  if (recorded === null) return [];
  const isLike = (result: RunResult): boolean =>
    result.replicas.length === replicas && Math.abs(result.hitRate - recorded) <= LIKE_HIT_RATE;
  if (results.some(isLike)) return [];
  return [
    `the recording hit ${formatPercent(recorded)} on ${plural(replicas, 'replica')}, which no run here is like: ` +
      'to simulate that deployment, give its --replicas, --gpu-blocks and --calibration',
  ];
}
