import type { Gate, Replica, Request, Session } from '../contract.js';

/** Room for the first tokens of a reply. Both routers that keep a roster allow this much. */
const OUTPUT_ALLOWANCE = 100;

/** A session's claim on a replica's cache. While it stands, the session's requests are not held. */
export class Claim {
  /** Undefined while the session is paused. */
  replica: Replica | undefined = undefined;
  tokens = 0;
  /** Its tokens when its last request ended. */
  idleTokens = 0;
  isRunning = false;
  /** When an idle session's claim lapses. */
  until = 0;
  /** It is to be paused when its request ends. */
  isLeaving = false;
  since = 0;
  /** Requests finished since then. */
  rounds = 0;

  constructor(readonly session: Session) {}
}

export function tokensOf(request: Request): number {
  return ownTokens(request.session, request.promptTokens);
}

function ownTokens(session: Session, tokens: number): number {
  return Math.max(0, tokens - session.sharedTokens) + OUTPUT_ALLOWANCE;
}

/** The books of a router that admits whole sessions: who is active where, and with how much. */
export class Roster {
  private readonly claims = new Map<Session, Claim>();
  private readonly active: Claim[][] = [];
  private readonly settledAt: number[] = [];

  of(session: Session): Claim {
    let claim = this.claims.get(session);
    if (!claim) {
      claim = new Claim(session);
      this.claims.set(session, claim);
    }
    return claim;
  }

  at(replica: Replica): Claim[] {
    this.active[replica.index] ??= [];
    return this.active[replica.index];
  }

  tokensAt(replica: Replica): number {
    let tokens = 0;
    for (const claim of this.at(replica)) tokens += claim.tokens;
    return tokens;
  }

  activate(claim: Claim, replica: Replica, now: number): void {
    if (claim.replica === replica) return;
    this.pause(claim);
    claim.replica = replica;
    claim.since = now;
    claim.rounds = 0;
    this.at(replica).push(claim);
  }

  pause(claim: Claim): void {
    if (claim.replica) {
      const claims = this.at(claim.replica);
      claims.splice(claims.indexOf(claim), 1);
    }
    claim.replica = undefined;
    claim.isLeaving = false;
  }

  send(request: Request, replica: Replica, gate: Gate): void {
    this.enter(request, replica, gate.now);
    gate.send(request, replica);
  }

  /** Brings the books up to date, and sends the requests of the sessions that are active. */
  settle(replica: Replica, gate: Gate): void {
    // The gateway sends what it has held too long without asking.
    for (const request of replica.inFlight) this.enter(request, replica, gate.now);
    const claims = this.at(replica);
    for (let i = claims.length - 1; i >= 0; i--) {
      if (!claims[i].isRunning && claims[i].until <= gate.now) this.pause(claims[i]);
    }
    // The requests that were held before have been looked at.
    const { held, index } = replica;
    const settledAt = this.settledAt[index] ?? 0;
    this.settledAt[index] = gate.now;
    let i = held.length;
    while (i > 0 && held[i - 1].arrivedAt >= settledAt) i--;
    while (i < held.length) {
      if (this.of(held[i].session).replica === replica) this.send(held[i], replica, gate);
      else i++;
    }
  }

  /** Enters a request's end. The claim stands until `until` if the reply made calls. */
  finish(request: Request, now: number, until: number): Claim {
    const { session } = request;
    const claim = this.of(session);
    if (session.replica) this.activate(claim, session.replica, now);
    claim.isRunning = false;
    claim.tokens = ownTokens(session, session.contextTokens);
    claim.idleTokens = claim.tokens;
    claim.rounds++;
    claim.until = session.gap?.calls.length ? until : now;
    if (claim.isLeaving || claim.until <= now) this.pause(claim);
    return claim;
  }

  forget(session: Session): void {
    this.pause(this.of(session));
    this.claims.delete(session);
  }

  /**
   * Pauses sessions, the lowest `rank` first, until those that stay fit into `capacity`. One whose
   * request is running is paused when that ends.
   */
  shed(replica: Replica, capacity: number, rank: (claim: Claim) => number): Claim[] {
    let excess = -capacity;
    for (const claim of this.at(replica)) if (!claim.isLeaving) excess += claim.tokens;
    const paused: Claim[] = [];
    if (excess <= 0) return paused;
    const staying = this.at(replica).filter((claim) => !claim.isLeaving);
    for (const claim of staying.sort((a, b) => rank(a) - rank(b))) {
      if (excess <= 0) break;
      excess -= claim.tokens;
      paused.push(claim);
      if (claim.isRunning) claim.isLeaving = true;
      else this.pause(claim);
    }
    return paused;
  }

  private enter(request: Request, replica: Replica, now: number): void {
    const claim = this.of(request.session);
    this.activate(claim, replica, now);
    claim.isRunning = true;
    claim.tokens = tokensOf(request);
  }
}
