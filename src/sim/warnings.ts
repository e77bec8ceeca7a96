import { formatCount, plural } from '../base/text.js';
import { longestSequence } from '../engine/engine.js';
import type { Deployment } from '../hardware/deployment.js';
import type { Policy } from '../policy/contract.js';
import type { Trace } from '../trace/model.js';
import type { Ledger } from './ledger.js';

/** What a reader of the run's figures must know about the run itself. */
export function runWarnings(
  trace: Trace,
  policy: Policy,
  deployment: Deployment,
  ledger: Ledger,
): string[] {
  const warnings = [];
  if (ledger.rejections.sessions > 0) warnings.push(rejectionWarning(ledger, deployment));
  if (ledger.count > 0 && ledger.sentByPolicy === 0) {
    warnings.push(`policy "${policy.name}" never admitted a request: each was sent at --max-hold`);
  }
  const readsTools = !['none', 'oracle', 'global'].includes(policy.predictor ?? 'none');
  if (readsTools && !trace.calls.name.some((name) => name !== 0)) {
    warnings.push(
      `the trace names no tools, so policy "${policy.name}" fell back to one forecast for all tool gaps`,
    );
  }
  return warnings;
}

function rejectionWarning({ rejections }: Ledger, deployment: Deployment): string {
  const { sessions, requests, longest } = rejections;
  const blocks = Math.ceil((longest - 1) / deployment.blockSize) + 1;
  const needs = [
    longest > deployment.maxModelLen &&
      `--max-model-len ${longest} (now ${deployment.maxModelLen})`,
    longest > longestSequence(deployment) && `--gpu-blocks ${blocks} (now ${deployment.gpuBlocks})`,
  ];
  return (
    `${plural(sessions, 'session')} ended at a request that can never fit, and ` +
    `${plural(requests, 'request')} ${requests === 1 ? 'was' : 'were'} rejected. The longest has ` +
    `${formatCount(longest)} tokens and would fit with ${needs.filter(Boolean).join(' and ')}`
  );
}
