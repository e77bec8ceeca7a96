import { z } from 'zod';
import { numberBetween } from '../../base/settings.js';
import type { DispatchPolicy, Gate, Replica, Request, Session } from '../contract.js';
import { definePart } from '../part.js';
import { type Claim, Roster, tokensOf } from './roster.js';
import { rotatingMinimum } from './routers.js';

const parameters = z.object({
  interval: numberBetween(0.01, 3600).default(5).describe('seconds between rounds of scheduling'),
  toolWeight: numberBetween(0, 1)
    .default(1)
    .describe('the share of its tokens that a session counts for during a tool call'),
  decay: z
    .boolean({ error: 'must be true or false' })
    .default(false)
    .describe('when resuming, halve that share for every second of the call'),
  release: numberBetween(0, 3600)
    .default(60)
    .describe('seconds of silence after which a session is taken to have ended'),
  capacity: numberBetween(0.1, 2).default(1).describe('the share of the cache that it fills'),
});

export const thunderagentDispatch = definePart({
  summary: 'Sessions are admitted whole, and the smallest are paused while the cache is over full',
  source: 'ThunderAgent (arXiv 2602.13692; ThunderAgent-org/ThunderAgent, scheduler/router.py)',
  departures: [
    'Its clients announce their end. Here a reply without calls does, or `release` s of silence.',
    "Shared prefixes count once, and the capacity is the gateway's estimate.",
    'A session resumes where it was if there is room; the original always takes the emptiest replica.',
    'A lone request that fits is sent at once; the original sends only first requests so.',
    'A forced resume comes at --max-hold, not at 1,800 s.',
  ],
  parameters,
  create: (_context, values): DispatchPolicy => new ThunderAgent(values),
});

/** Above any count of tokens, so that it separates groups in a ranking by size. */
const GROUP = 2 ** 32;

class ThunderAgent implements DispatchPolicy {
  private readonly roster = new Roster();
  private readonly emptiest = rotatingMinimum();
  /** Sessions that were paused for room. They resume during their call if no request needs it. */
  private shed: Claim[] = [];
  private nextRound = 0;

  constructor(private readonly options: z.output<typeof parameters>) {}

  route({ session }: Request, replicas: readonly Replica[]): Replica {
    if (session.replica && replicas.includes(session.replica)) return session.replica;
    return this.emptiest(replicas, (replica) => this.roster.tokensAt(replica));
  }

  admit(replica: Replica, gate: Gate): void {
    this.roster.settle(replica, gate);
    // A session that starts, or starts again, need not wait for a round if nobody else is waiting.
    const [first] = replica.held;
    if (replica.held.length === 1 && !this.shed.includes(this.roster.of(first.session))) {
      if (this.fits(tokensOf(first), replica, gate.now)) this.roster.send(first, replica, gate);
    }
    if (gate.now >= this.nextRound) this.round(gate);
    gate.wakeAt(this.nextRound);
  }

  onFinish(request: Request, now: number): void {
    this.roster.finish(request, now, now + this.options.release);
  }

  onForget(session: Session): void {
    this.roster.forget(session);
  }

  private round(gate: Gate): void {
    const { roster, options } = this;
    this.nextRound = (Math.floor(gate.now / options.interval + 1e-6) + 1) * options.interval;
    for (const replica of gate.replicas) roster.settle(replica, gate);
    this.resumeRequests(gate);
    this.resumeIdle(gate.now);
    for (const replica of gate.replicas) {
      const excess = this.load(replica, gate.now, false) - this.capacity(replica);
      if (excess <= 0) continue;
      const rank = (claim: Claim): number => (claim.isRunning ? GROUP : 0) + claim.tokens;
      this.shed.push(...roster.shed(replica, roster.tokensAt(replica) - excess, rank));
    }
  }

  /** Returning sessions before new ones, and the smallest first in each group. */
  private resumeRequests(gate: Gate): void {
    const { now, replicas } = gate;
    const waiting: { request: Request; home: Replica; rank: number }[] = [];
    const mostRoom = Math.max(...replicas.map((replica) => this.room(replica, now)));
    for (const home of replicas) {
      for (const request of home.held) {
        if (tokensOf(request) > mostRoom) continue;
        const group = request.session.finishedRequests > 0 ? 0 : GROUP;
        waiting.push({ request, home, rank: group + tokensOf(request) });
      }
    }
    for (const { request, home } of waiting.sort((a, b) => a.rank - b.rank)) {
      const tokens = tokensOf(request);
      const target = this.fits(tokens, home, now)
        ? home
        : this.emptiest(replicas, (replica) => -this.room(replica, now));
      if (this.fits(tokens, target, now)) this.roster.send(request, target, gate);
    }
  }

  private resumeIdle(now: number): void {
    if (this.shed.length === 0) return;
    const isOwed = (claim: Claim): boolean =>
      claim.isLeaving || (!claim.replica && claim.until > now);
    for (const claim of this.shed.sort((a, b) => a.tokens - b.tokens)) {
      const { gap, replica } = claim.session;
      if (!isOwed(claim) || !gap || !replica || !this.fits(claim.tokens, replica, now)) continue;
      this.roster.activate(claim, replica, now);
    }
    this.shed = this.shed.filter(isOwed);
  }

  private fits(tokens: number, replica: Replica, now: number): boolean {
    return tokens <= this.room(replica, now);
  }

  /** An empty replica takes anything, or a request larger than its share would never be sent. */
  private room(replica: Replica, now: number): number {
    if (this.roster.at(replica).length === 0) return Number.MAX_VALUE;
    return this.capacity(replica) - this.load(replica, now, this.options.decay);
  }

  private capacity(replica: Replica): number {
    return this.options.capacity * replica.capacityTokens;
  }

  private load(replica: Replica, now: number, decay: boolean): number {
    let tokens = 0;
    for (const claim of this.roster.at(replica)) {
      const { gap } = claim.session;
      const weight = !gap ? 1 : this.options.toolWeight * (decay ? 2 ** (gap.since - now) : 1);
      tokens += weight * claim.tokens;
    }
    return tokens;
  }
}
