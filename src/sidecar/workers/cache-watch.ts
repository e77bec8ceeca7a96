import type { Conversation } from '../sessions/conversation.js';

export const MISS_CAUSES = [
  'evicted',
  'unstable_prefix',
  'rewritten',
  'moved',
  'unexplained',
] as const;
export type MissCause = (typeof MISS_CAUSES)[number];
export type Verdict = MissCause | 'hit';

/** A request hits if this share of its session's last prompt is cached, give or take some blocks. */
const HIT_SHARE = 0.9;
const BLOCK_SLACK = 64;
/** A cause is the diagnosis once it has this share of the last so many requests. */
const DIAGNOSIS = { requests: 20, share: 0.25 };

export interface Observation {
  readonly conversation: Conversation;
  readonly promptTokens: number;
  readonly cachedTokens: number;
  /** Whether the prompt was seen to go on from the last one. */
  readonly continues: boolean;
}

/**
 * Tells why a worker's cache misses, from the cached tokens in its replies. vLLM's gauge of KV usage
 * plays no part: it leaves idle blocks out, so it reads low while sessions evict each other.
 */
export class CacheWatch {
  capacityTokens = 0;
  /** Until a worker has reported a hit, its silence may only mean that it never reports any. */
  reportsCachedTokens = false;
  /** Prompt tokens that the worker has counted and the sidecar has not sent. */
  bypassTokens = 0;
  /** Replaced when the worker restarts, so that what was noted before is void. */
  private life = {};
  private promptTokens = 0;
  private outputTokens = 0;
  /** The worker's count less ours: the highest so far, since ours runs ahead while requests do. */
  private surplus = Number.NaN;
  private readonly recent: Verdict[] = [];

  get diagnosis(): Verdict | 'unknown' {
    const { recent } = this;
    if (recent.length === 0) return 'unknown';
    const counts = MISS_CAUSES.map((cause) => recent.filter((other) => other === cause).length);
    const most = Math.max(...counts);
    return most >= DIAGNOSIS.share * recent.length ? MISS_CAUSES[counts.indexOf(most)] : 'hit';
  }

  /** Counts a prompt by its estimate as it is sent, or takes that back. */
  count(promptTokens: number): void {
    this.promptTokens += promptTokens;
  }

  /** `extraTokens` is how much longer the prompt was than its estimate. */
  countReply(extraTokens: number, outputTokens: number): void {
    this.promptTokens += extraTokens;
    this.outputTokens += outputTokens;
    // Until now they looked like bypass. If they did not, the next total gives them back.
    const mistaken = Math.max(0, Math.min(extraTokens, this.bypassTokens));
    this.bypassTokens -= mistaken;
    this.surplus -= mistaken;
  }

  /** Takes the worker's own running total of prompt tokens. */
  compareTotal(promptTokens: number): void {
    const surplus = promptTokens - this.promptTokens;
    if (surplus > this.surplus) this.bypassTokens += surplus - this.surplus;
    if (!(surplus <= this.surplus)) this.surplus = surplus;
  }

  restart(): void {
    this.life = {};
    this.surplus = Number.NaN;
  }

  /** Notes a reply, while `activeTokens` are in use there. A first request gets no verdict. */
  judge(observation: Observation, activeTokens: number): Verdict | undefined {
    const { conversation, cachedTokens } = observation;
    const verdict = conversation.lastReply && this.verdictOn(observation, conversation.lastReply);
    conversation.lastReply = {
      life: this.life,
      cachedTokens,
      traffic: this.traffic - activeTokens,
      verdict,
    };
    if (verdict && this.recent.push(verdict) > DIAGNOSIS.requests) this.recent.shift();
    return verdict;
  }

  private get traffic(): number {
    return this.promptTokens + this.outputTokens + this.bypassTokens;
  }

  private verdictOn(observation: Observation, last: LastReply): Verdict {
    const { conversation, promptTokens, cachedTokens, continues } = observation;
    const { lastPromptTokens, contextTokens } = conversation.session;
    if (cachedTokens >= HIT_SHARE * lastPromptTokens - BLOCK_SLACK) return 'hit';
    if (last.life !== this.life) return 'moved';
    const isStuck =
      promptTokens > lastPromptTokens && Math.abs(cachedTokens - last.cachedTokens) <= BLOCK_SLACK;
    if (!continues) {
      const isRepeat = last.verdict === 'rewritten' || last.verdict === 'unstable_prefix';
      return isStuck && isRepeat ? 'unstable_prefix' : 'rewritten';
    }
    // LRU cannot have dropped the context unless the traffic since would fill the rest of the cache.
    const since = this.traffic - last.traffic - promptTokens;
    if (since + contextTokens > HIT_SHARE * this.capacityTokens) return 'evicted';
    return isStuck && cachedTokens > 0 ? 'unstable_prefix' : 'unexplained';
  }
}

/** What a watch notes on a conversation, to judge its next reply by. */
export interface LastReply {
  readonly life: object;
  readonly cachedTokens: number;
  readonly traffic: number;
  readonly verdict: Verdict | undefined;
}
