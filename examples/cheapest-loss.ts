// kvsim run traces/sample.jsonl.gz --policy cachewise,./examples/cheapest-loss.ts:order=prefix
import { definePolicy } from 'kvsim';

export default definePolicy({
  summary: 'Evicts the tokens that save the least prefill for the time that they take up room',
  eviction: (deployment) => ({
    key({ state, gap, tokens }, { now }) {
      if (state === 'abandoned') return Number.MAX_VALUE;
      if (state === 'wanted' || !gap) return 0;
      const secondsPerToken = deployment.prefillSeconds(0, tokens) / tokens;
      return gap.forecast.expectedRemaining(now - gap.since) / secondsPerToken;
    },
  }),
});
