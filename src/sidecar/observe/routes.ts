import { setTimeout as sleep } from 'node:timers/promises';
import type { FastifyInstance } from 'fastify';
import { mergeExpositions } from '../workers/exposition.js';
import type { Monitor } from '../workers/monitor.js';
import type { Metrics } from './metrics.js';
import type { SidecarState } from './state.js';

/** A router waits two seconds for metrics. A slow worker's last ones are better than none. */
const FRESH_METRICS_WAIT_MS = 250;

/** What routers and Prometheus ask of a vLLM server. Neither route waits behind held requests. */
export function addProbeRoutes(
  app: FastifyInstance,
  monitors: readonly Monitor[],
  metrics: Metrics,
  state: () => SidecarState,
): void {
  app.get('/health', (_request, reply) => {
    const { draining, workers } = state();
    reply.code(!draining && workers.some(({ healthy }) => healthy) ? 200 : 503).send();
  });

  app.get('/metrics', async (_request, reply) => {
    await Promise.race([
      Promise.all(monitors.map((monitor) => monitor.refreshMetrics())),
      sleep(FRESH_METRICS_WAIT_MS, undefined, { ref: false }),
    ]);
    const now = state();
    const workers = monitors.map(({ worker }) => ({
      exposition: worker.exposition ?? new Map(),
      held: now.workers[worker.index].held,
      label: monitors.length > 1 ? worker.url : undefined,
    }));
    reply.type('text/plain; version=0.0.4; charset=utf-8');
    return mergeExpositions(workers) + (await metrics.text(now));
  });
}
