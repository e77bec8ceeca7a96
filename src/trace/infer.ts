/** The one rule that gives content to requests known only by their sizes; see docs/traces.md. */
import type { TraceBuilder } from './builder.js';
import { BASE, ContentTree } from './content-tree.js';

export interface SizedRequest {
  readonly promptTokens: number;
  readonly outputTokens: number;
  readonly model?: string;
  /** What the provider served from its cache; negative or absent if unknown. */
  readonly cachedTokens?: number;
  /** Where the source states it: how much of the previous prompt and output this prompt keeps. */
  readonly keptTokens?: number;
}

export interface SystemPrefix {
  readonly client: string;
  readonly tokens: number;
}

/** Returns the branch of each request of one session. */
export function inferBranches(
  builder: TraceBuilder,
  prefix: SystemPrefix,
  requests: readonly SizedRequest[],
): number[] {
  const tree = new ContentTree();
  const prefixTokens = Math.min(prefix.tokens, requests[0].promptTokens);
  let branch = tree.fork(BASE, prefixTokens);
  for (let i = 0; i < requests.length; i++) {
    const request = requests[i];
    if (i > 0) {
      const previous = requests[i - 1];
      const length = previous.promptTokens + previous.outputTokens;
      const kept = request.keptTokens ?? keptTokens(previous, request, prefixTokens);
      const keptOfPrompt = Math.min(kept, request.promptTokens);
      if (keptOfPrompt < length) branch = tree.fork(branch, keptOfPrompt);
    }
    tree.place(branch, request.promptTokens + request.outputTokens);
  }
  return tree.commit(builder, prefixTokens > 0 ? builder.systemPrefix(prefix.client) : -1);
}

function keptTokens(previous: SizedRequest, next: SizedRequest, prefixTokens: number): number {
  const context = previous.promptTokens + previous.outputTokens;
  if (previous.model && next.model && previous.model !== next.model) return prefixTokens;
  if (next.promptTokens >= context) return context;
  // The client dropped some of the reply, as it does with reasoning.
  if (next.promptTokens >= previous.promptTokens) return previous.promptTokens;
  // The history was rewritten, and only the provider's hit tells how much of it still stands.
  return Math.max(prefixTokens, next.cachedTokens ?? 0);
}

/**
 * The length of a client's system prefix, from the first requests of its sessions: what a provider
 * served such a request from its cache, another session had put there. Cold starts say nothing, and
 * the median passes over sessions that resume an earlier conversation.
 */
export function systemPrefixTokens(firstRequests: readonly SizedRequest[]): number {
  const hits = firstRequests.map(({ cachedTokens = 0 }) => cachedTokens).filter((hit) => hit > 0);
  return hits.sort((a, b) => a - b)[(hits.length - 1) >> 1] ?? 0;
}
