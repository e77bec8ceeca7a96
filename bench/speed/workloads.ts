import { TraceBuilder } from '../../src/trace/builder.js';
import type { Trace } from '../../src/trace/model.js';

/** The deployment and load under which other simulators were timed on workload W. */
export const W_SETTINGS = {
  model: 'llama-3.1-8b',
  gpu: 'h100',
  gpuBlocks: 28_000,
  maxNumBatchedTokens: 8192,
  arrivals: 'recorded',
} as const;

/**
 * Workload W, which is synthetic: a session starts every 30 s and has 30 requests. Its first prompt
 * has 9,728 tokens, and each request outputs 256, waits 5 s and adds 1,536.
 */
export function workloadW(sessions: number): Trace {
  const builder = new TraceBuilder();
  for (let session = 0; session < sessions; session++) {
    const branch = builder.fork(-1, 0);
    const requests = Array.from({ length: 30 }, (_, turn) => ({
      branch,
      promptTokens: 9728 + turn * (256 + 1536),
      outputTokens: 256,
      gap: { kind: 'tool' as const, seconds: 5 },
      arrival: turn === 0 ? 30 * session : undefined,
    }));
    builder.addSession({ id: `w${session}`, requests });
  }
  return builder.finish({ synthetic: true });
}

/** The same sessions with every prompt and output `factor` times as long. */
export function withTokensScaled(trace: Trace, factor: number): Trace {
  const scaled = (column: Int32Array): Int32Array => column.map((tokens) => tokens * factor);
  const { requests, branches } = trace;
  return {
    ...trace,
    branches: { ...branches, start: scaled(branches.start) },
    requests: {
      ...requests,
      promptTokens: scaled(requests.promptTokens),
      outputTokens: scaled(requests.outputTokens),
    },
  };
}
