// kvsim run traces/sample.jsonl.gz --policy vllm,./examples/seats.ts,./examples/seats.ts:seat=30
import { definePolicy } from 'kvsim';

export default definePolicy({
  summary: 'No cold request may evict a session that has just begun a tool call',
  parameters: { seat: 10 },
  predictor: 'none',
  dispatch: (_context, { seat }) => ({
    admit(replica, gate) {
      for (const request of [...replica.held]) {
        if (replica.cachedTokens(request) > request.promptTokens / 2) gate.send(request);
      }
      let seated = 0;
      for (let idle = replica.oldestIdle; idle; idle = idle.newer) {
        if (!idle.session?.gap?.calls.length || gate.now >= idle.since + seat) continue;
        seated += idle.tokens;
        gate.wakeAt(idle.since + seat);
      }
      while (replica.held.length > 0) {
        const taken = replica.activeTokens + seated;
        if (taken > 0 && taken + replica.held[0].promptTokens > replica.capacityTokens) return;
        gate.send(replica.held[0]);
      }
    },
  }),
});
