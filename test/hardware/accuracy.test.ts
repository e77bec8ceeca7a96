import { describe, expect, it } from 'vitest';
import {
  heldOutErrors,
  measuredMeans,
  readWholeRuns,
  simulatedMeans,
} from '../../bench/accuracy/whole-runs.js';
import { lacksShared, sharedPath } from '../support/needs.js';

describe.skipIf(lacksShared('measurements', 'llmservingsim-vllm-runs'))('real vLLM runs', () => {
  it('are repeated within 15% in mean TTFT, and 5% in TPOT and latency', () => {
    const runs = readWholeRuns(sharedPath('measurements'));
    expect(runs).toHaveLength(3);
    for (const run of runs) {
      const real = measuredMeans(run);
      const [ttft, ...others] = simulatedMeans(run).map((time, i) => Math.abs(time / real[i] - 1));
      expect(ttft, run.place).toBeLessThan(0.15);
      expect(Math.max(...others), run.place).toBeLessThan(0.05);
    }
  });

  it('calibrate a wrong link away, as requests held out of the fit show', () => {
    const run = readWholeRuns(sharedPath('measurements')).find(({ settings }) => settings.tp > 1);
    const settings = { ...run.settings, tpLinkGbPerS: undefined, tpLinkLatencyUs: undefined };
    const errors = heldOutErrors({ ...run, settings });
    expect(errors).toHaveLength(3);
    for (const { catalogue, calibrated } of errors) {
      expect(calibrated.median).toBeLessThan(catalogue.median / 2);
    }
  });
});
