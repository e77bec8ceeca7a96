import { synthesizeTrace } from '../../src/trace/synth/synthesize.js';

export const trace = synthesizeTrace({ sessions: 60, maxContext: 32_000, maxSessionRequests: 30 });

export function chartsOf(page) {
  return page.sections.flatMap(({ blocks }) => blocks.flatMap((block) => block.charts ?? []));
}
