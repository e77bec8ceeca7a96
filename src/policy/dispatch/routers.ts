import type { DispatchPolicy, PolicyContext, Replica } from '../contract.js';

export type Router = DispatchPolicy['route'];

/** Holds nothing back. */
export const sendAtOnce: DispatchPolicy['admit'] = (replica, gate) => {
  while (replica.held.length > 0) gate.send(replica.held[0]);
};

export function roundRobin(): Router {
  let turn = 0;
  return (_request, replicas) => replicas[turn++ % replicas.length];
}

/** Fewest requests in flight or held. */
export function leastLoaded(): Router {
  const cheapest = rotatingMinimum();
  return (_request, replicas) => cheapest(replicas, requestsAt);
}

/** A session stays where it first hashed to, for as long as that replica is healthy. */
export function sessionHash(): Router {
  return ({ session: { replica, hash } }, replicas) => {
    // While all are healthy, each stands at its own index and no search is needed.
    const stays = replica && (replicas[replica.index] === replica || replicas.includes(replica));
    return stays ? replica : replicas[hash % replicas.length];
  };
}

/**
 * Least time to the first token: the prefill that this request would need there, plus the load,
 * taken as the prefill of a share of the tokens that are active or held there.
 */
function cacheAware(context: PolicyContext, loadWeight = 0.25): Router {
  const cheapest = rotatingMinimum();
  return (request, replicas) =>
    cheapest(replicas, (replica) => {
      const loaded = replica.hostTokens(request);
      const missing = request.promptTokens - replica.cachedTokens(request) - loaded;
      const load = replica.held.reduce(
        (sum, held) => sum + held.promptTokens,
        replica.activeTokens,
      );
      const secondsPerToken =
        context.prefillSeconds(0, request.promptTokens) / request.promptTokens;
      return (missing + loadWeight * load) * secondsPerToken + context.loadSeconds(loaded);
    });
}

export const ROUTERS = {
  'round-robin': roundRobin,
  'least-loaded': leastLoaded,
  'session-hash': sessionHash,
  'cache-aware': cacheAware,
} satisfies Record<string, (context: PolicyContext) => Router>;

function requestsAt(replica: Replica): number {
  return replica.inFlight.length + replica.held.length;
}

/** Finds the cheapest replica. Ties rotate, or an idle fleet would fill only its first replica. */
export function rotatingMinimum(): (
  replicas: readonly Replica[],
  cost: (replica: Replica) => number,
) => Replica {
  let turn = 0;
  return (replicas, cost) => {
    const first = turn++ % replicas.length;
    let best = replicas[first];
    let lowest = Number.POSITIVE_INFINITY;
    for (let i = 0; i < replicas.length; i++) {
      const replica = replicas[(first + i) % replicas.length];
      const value = cost(replica);
      if (value < lowest) {
        best = replica;
        lowest = value;
      }
    }
    return best;
  };
}
