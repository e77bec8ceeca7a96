import type { Trace } from '../model.js';

/** The share of prompt tokens that the recorded server had cached; null if it never said. */
export function recordedHitRate({ requests }: Trace): number | null {
  let cached = 0;
  let prompts = 0;
  for (let r = 0; r < requests.count; r++) {
    if (requests.cachedTokens[r] < 0) continue;
    cached += requests.cachedTokens[r];
    prompts += requests.promptTokens[r];
  }
  return prompts > 0 ? cached / prompts : null;
}

/** How many workers a gateway's recording names; 0 for any other trace. */
export function recordedReplicas({ requests }: Trace): number {
  return new Set(requests.replica.filter((name) => name > 0)).size;
}
