import type { Random } from '../../base/random.js';
import type { CallDraft, RequestDraft, TraceBuilder } from '../builder.js';
import {
  APPEND_TOKENS,
  CALLS_PER_REQUEST,
  FIRST_PROMPT_TOKENS,
  HUMAN_SECONDS,
  MODULES,
  OUTPUT_TOKENS,
  type Quantiles,
  REWIND_CHANCE,
  SUBAGENT_CALLS,
  SUMMARY_TOKENS,
  SYSTEM_TOKENS,
  TOOL_KINDS,
  type ToolKind,
  valueAt,
} from './workload.js';

export type Role = keyof typeof SYSTEM_TOKENS;

const TOTAL_WEIGHT = TOOL_KINDS.reduce((sum, kind) => sum + kind.weight, 0);

/** How far, as a share of all calls of a kind, a call's time may stray from its command's rank. */
const RANK_BLUR = 0.12;

/** Draws the requests of one session, keeping its context within `maxContext` tokens. */
export class SessionWriter {
  private readonly prefix: number;
  private readonly systemTokens: number;
  private branch = -1;
  /** The length of the last prompt and output. */
  private context = 0;

  constructor(
    private readonly builder: TraceBuilder,
    private readonly random: Random,
    private readonly role: Role,
    private readonly maxContext: number,
  ) {
    this.prefix = builder.systemPrefix(`synthetic ${role}`);
    this.systemTokens = this.bounded(SYSTEM_TOKENS[role]);
  }

  /** `turns` has the number of requests that follow each of a person's prompts. */
  write(turns: readonly number[]): RequestDraft[] {
    const requests: RequestDraft[] = [];
    for (const length of turns) {
      if (requests.length > 0 && this.random.next() < REWIND_CHANCE) this.rewind();
      for (let i = 1; i <= length; i++) {
        requests.push({ ...this.nextTokens(), ...(i < length ? this.toolGap() : this.humanGap()) });
      }
    }
    return requests;
  }

  private nextTokens(): Pick<RequestDraft, 'branch' | 'promptTokens' | 'outputTokens'> {
    const outputTokens = this.tokens(OUTPUT_TOKENS);
    let promptTokens = this.context + this.tokens(APPEND_TOKENS);
    const isFirst = this.branch < 0;
    if (isFirst || promptTokens + outputTokens > this.maxContext) {
      this.branch = this.builder.fork(this.prefix, this.systemTokens);
      const opening = isFirst && this.role === 'agent' ? FIRST_PROMPT_TOKENS : SUMMARY_TOKENS;
      promptTokens = this.systemTokens + this.tokens(opening);
    }
    this.context = promptTokens + outputTokens;
    return { branch: this.branch, promptTokens, outputTokens };
  }

  private rewind(): void {
    const dropped = this.tokens(APPEND_TOKENS) + this.tokens(APPEND_TOKENS);
    this.context = Math.max(this.systemTokens, this.context - dropped);
    this.branch = this.builder.fork(this.branch, this.context);
  }

  private humanGap(): Pick<RequestDraft, 'gap'> {
    const seconds = toMilliseconds(valueAt(HUMAN_SECONDS, this.random.next()));
    return { gap: { kind: 'human', seconds } };
  }

  /** Calls run side by side. A sub-agent's time is simulated, so it is no part of the gap. */
  private toolGap(): Pick<RequestDraft, 'gap' | 'calls'> {
    const length = Math.round(valueAt(CALLS_PER_REQUEST, this.random.next()));
    const calls = Array.from({ length }, () => this.call());
    const waits = calls.map((call) => (call.name === SUBAGENT_CALLS.awaited ? 0 : call.seconds));
    return { calls, gap: { kind: 'tool', seconds: Math.max(...waits) } };
  }

  private call(): Required<CallDraft> {
    const { random } = this;
    const kind = this.toolKind();
    const share = random.next();
    const rank = Math.min(0.999, Math.max(0, share + RANK_BLUR * random.normal()));
    const [name, args] = kind.calls[Math.floor(rank * kind.calls.length)];
    if (this.role === 'subagent' && Object.values(SUBAGENT_CALLS).includes(name))
      return this.call();
    return {
      name,
      args: args.replace('$', MODULES[random.below(MODULES.length)]),
      seconds: toMilliseconds(valueAt(kind.seconds, share)),
    };
  }

  private toolKind(): ToolKind {
    let left = this.random.below(TOTAL_WEIGHT);
    let i = 0;
    while (left >= TOOL_KINDS[i].weight) left -= TOOL_KINDS[i++].weight;
    return TOOL_KINDS[i];
  }

  private tokens(quantiles: Quantiles): number {
    return this.bounded(Math.round(valueAt(quantiles, this.random.next())));
  }

  /** A fresh context has three parts, so with each at most a quarter it always fits. */
  private bounded(tokens: number): number {
    return Math.min(tokens, Math.floor(this.maxContext / 4));
  }
}

function toMilliseconds(seconds: number): number {
  return Math.round(seconds * 1000) / 1000;
}
