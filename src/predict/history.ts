import { type GapFacts, HISTORY_WEIGHT, type ToolCall } from './contract.js';

/** One session's past gaps. Training and serving both get their facts here, so that they agree. */
export class GapHistory {
  private pastGaps = 0;
  private lastToolSeconds = Number.NaN;
  private averageToolSeconds = Number.NaN;
  private lastHumanSeconds = Number.NaN;

  /** The facts of a gap that begins now. Does not mutate. */
  factsFor(calls: readonly ToolCall[], isSubagent: boolean): GapFacts {
    const { pastGaps, lastToolSeconds, averageToolSeconds, lastHumanSeconds } = this;
    return { calls, isSubagent, pastGaps, lastToolSeconds, averageToolSeconds, lastHumanSeconds };
  }

  /** Adds a gap that has ended. Mutates. */
  record(facts: GapFacts, seconds: number): void {
    this.pastGaps++;
    if (facts.calls.length === 0) {
      this.lastHumanSeconds = seconds;
      return;
    }
    const before = Number.isNaN(this.averageToolSeconds) ? seconds : this.averageToolSeconds;
    this.averageToolSeconds = before + HISTORY_WEIGHT * (seconds - before);
    this.lastToolSeconds = seconds;
  }
}
