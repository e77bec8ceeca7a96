import { z } from 'zod';
import type { EvictionPolicy } from '../contract.js';
import { definePart } from '../part.js';
import { CLASS_KEYS } from './classes.js';

export const cachewiseEviction = definePart({
  summary: 'The context with the longest expected wait still to come is evicted first',
  source: 'CacheWise (arXiv 2606.16824), sections 5.2 and 6.1',
  departures: [
    'Keys are renewed at every decision point, not every third step.',
    'Durations are learned online, unless a model file is given; the paper trains offline.',
    'An overdue call expects a long wait. The released predictor answers 0, which protects it best.',
    'Contexts whose request already waits go last, and those left behind by compaction go first.',
  ],
  parameters: z.object({
    humansFirst: z
      .boolean({ error: 'must be true or false' })
      .default(true)
      .describe('evict every session that waits for a person before any that waits for a tool'),
  }),
  predictor: 'cachewise',
  create(_context, { humansFirst }): EvictionPolicy {
    const person = humansFirst ? CLASS_KEYS.person : 0;
    return {
      key({ state, gap }, { now }) {
        if (state === 'abandoned') return CLASS_KEYS.abandoned;
        if (state === 'wanted' || !gap) return CLASS_KEYS.wanted;
        const remaining = gap.forecast.expectedRemaining(now - gap.since);
        return gap.calls.length === 0 ? person + remaining : remaining;
      },
    };
  },
});
