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

/** A request of another session, whose context a session starts from. */
export interface Origin {
  readonly request: SizedRequest;
  readonly branch: number;
}

/** Returns the branch of each request of one session. */
export function inferBranches(
  builder: TraceBuilder,
  prefix: SystemPrefix,
  requests: readonly SizedRequest[],
  origin?: Origin,
): number[] {
  const tree = new ContentTree();
  const prefixTokens = Math.min(prefix.tokens, (origin?.request ?? requests[0]).promptTokens);
  let previous = origin?.request;
  let branch = BASE;
  for (const request of requests) {
    const context = previous ? previous.promptTokens + previous.outputTokens : 0;
    const wanted = previous ? keptTokens(previous, request, prefixTokens) : prefixTokens;
    const kept = Math.min(wanted, request.promptTokens);
    if (branch === BASE || kept < context) branch = tree.fork(branch, kept);
    tree.place(branch, request.promptTokens + request.outputTokens);
    previous = request;
  }
  const base = origin?.branch ?? (prefixTokens > 0 ? builder.systemPrefix(prefix.client) : -1);
  return tree.commit(builder, base);
}

/** A sub-agent was handed its parent's context if the provider found nearly all of that cached. */
export function inheritsContext(first: SizedRequest, launcher: SizedRequest): boolean {
  const { promptTokens, cachedTokens = 0, model } = first;
  const isLonger = model === launcher.model && promptTokens >= launcher.promptTokens;
  return isLonger && cachedTokens >= 0.9 * launcher.promptTokens;
}

function keptTokens(previous: SizedRequest, next: SizedRequest, prefixTokens: number): number {
  const context = previous.promptTokens + previous.outputTokens;
  if (next.keptTokens !== undefined) return Math.min(next.keptTokens, context);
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
