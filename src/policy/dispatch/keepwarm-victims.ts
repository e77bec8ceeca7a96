import type { Gap, PolicyContext, Replica, Request } from '../contract.js';

/** How soon an idle session is expected back: returns per second, over the next `horizon` seconds. */
export type ReturnRate = (gap: Gap, elapsed: number, horizon: number) => number;

export const forecastRate: ReturnRate = (gap, elapsed, horizon) =>
  gap.forecast.returnChance(elapsed, horizon) / horizon;

/** No forecast: a session is certain to return for `seat` seconds of a tool call, and then never. */
export function flatSeat(seat: number): ReturnRate {
  return (gap, elapsed, horizon) => (gap.calls.length > 0 && elapsed < seat ? 1 / horizon : 0);
}

/** Works out whom LRU would evict for a request, and what that would be expected to cost. */
export class Victims {
  /** Set by `assess`: the recomputation that each second of waiting is expected to avoid. */
  lossRate = 0;
  /** Set by `assess`: about how long until `lossRate` has changed by itself. */
  settlesIn = 0;

  constructor(
    private readonly context: PolicyContext,
    private readonly returnRate: ReturnRate,
  ) {}

  /** `tokens` must be found in the replica's cache, beyond what `request` has there. */
  assess(request: Request, replica: Replica, tokens: number, now: number): void {
    const { context } = this;
    const offloaded = offloadedShare(replica);
    let wanted = tokens - (replica.capacityTokens - replica.activeTokens - replica.idleTokens);
    this.lossRate = 0;
    this.settlesIn = Number.POSITIVE_INFINITY;
    for (let idle = replica.oldestIdle; idle && wanted > 0; idle = idle.newer) {
      const { session } = idle;
      if (session === request.session) continue;
      const lost = Math.min(wanted, idle.tokens);
      wanted -= lost;
      // Without a gap, it is dead weight or the remains of a session that waits its turn.
      if (!session?.gap) continue;
      const elapsed = now - session.gap.since;
      // Looking ahead by half the time to rebuild it keeps the rule free of any time scale.
      const horizon = context.prefillSeconds(0, session.contextTokens) / 2;
      const recompute = context.prefillSeconds(session.sharedTokens + idle.tokens - lost, lost);
      const cost = (1 - offloaded) * recompute + offloaded * context.loadSeconds(lost);
      this.lossRate += cost * this.returnRate(session.gap, elapsed, horizon);
      this.settlesIn = (horizon + 2 * elapsed) / 4;
    }
    // What is still wanted would come from running sessions, as soon as they pause.
    if (wanted > 0) this.lossRate += ((1 - offloaded) * 2 * wanted) / request.promptTokens;
  }
}

/** The share of evicted tokens that the host tier should still have when they are asked for. */
function offloadedShare(replica: Replica): number {
  const { hostCapacityTokens, capacityTokens } = replica;
  if (hostCapacityTokens <= capacityTokens) return 0;
  // The host tier holds copies of what is on the GPU, so only the rest of it adds room.
  const spare = hostCapacityTokens - capacityTokens - heldTokens(replica);
  return Math.max(0, Math.min(1, spare / capacityTokens));
}

export function heldTokens({ held }: Replica): number {
  let tokens = 0;
  for (const request of held) tokens += request.promptTokens;
  return tokens;
}
