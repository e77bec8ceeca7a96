/** A tool call as a proxy reads it from a reply. The name is empty if the trace has none. */
export interface ToolCall {
  readonly name: string;
  /** A short summary of the arguments, as `summarizeArguments` makes it. */
  readonly args: string;
}

/** All that is known of a gap when it begins. Never changes afterwards. */
export interface GapFacts {
  /** The calls of the reply. With none, the session waits for a person or has ended. */
  readonly calls: readonly ToolCall[];
  readonly isSubagent: boolean;
  /** The session's own history: how many gaps it has had, and how long its tool gaps were. */
  readonly pastGaps: number;
  /** NaN before the first tool gap, as is the moving average. */
  readonly lastToolSeconds: number;
  /** An exponential moving average, in which the newest gap weighs `HISTORY_WEIGHT`. */
  readonly averageToolSeconds: number;
  /** The last wait for a person; NaN before the first. */
  readonly lastHumanSeconds: number;
}

export const HISTORY_WEIGHT = 0.3;

/** Seconds after which a silent session is taken to have ended. */
export const FORECAST_HORIZON = 3600;

/** The distribution of one gap's length. Both methods are quick, and neither mutates. */
export interface Forecast {
  /**
   * The chance that the session is back within `seconds` from now, given that it has been away for
   * `elapsed`. Sessions that never return keep it below 1.
   */
  returnChance(elapsed: number, seconds: number): number;
  /**
   * The mean time still to wait, given `elapsed`. Finite and positive, also for an overdue call: a
   * session that never returns counts as a long wait.
   */
  expectedRemaining(elapsed: number): number;
}

/** When will this session be back? */
export interface Predictor {
  /** Called as a gap begins. Learns nothing. */
  forecast(facts: GapFacts): Forecast;
  /**
   * Called when a gap has ended after `seconds`, or, with `returned` false, when the gateway has
   * given up on the session. Mutates the predictor.
   */
  observe(facts: GapFacts, seconds: number, returned: boolean): void;
}
