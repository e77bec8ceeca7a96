import type { Trace } from '../trace/model.js';
import type { ReplayOptions, ReplayResult } from './replay/replay.js';

export type { SidecarState } from './observe/state.js';
export type { ReplayFigures } from './replay/figures.js';
export { type Sidecar, type SidecarOptions, startSidecar } from './start.js';
export type { ReplayOptions, ReplayResult };

/** Sends a trace closed-loop to a real server, and simulates the same requests. */
export async function replayTrace(trace: Trace, options: ReplayOptions): Promise<ReplayResult> {
  const { replay } = await import('./replay/replay.js');
  return replay(trace, options);
}
