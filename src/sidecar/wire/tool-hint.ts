/**
 * A replayed request is made-up tokens, so its reply calls no tools. This header of
 * `/v1/completions` names the calls that the reply stands for. The sidecar reads it only once the
 * reply has ended, so that a policy learns of them no sooner than in real traffic.
 */

import { z } from 'zod';
import type { ToolCall } from '../../predict/contract.js';
import { MAX_SUMMARY_LENGTH } from '../../trace/arguments.js';
import { MAX_CALLS, MAX_TOOL_NAME } from './reply-facts.js';

export const TOOL_HINT_HEADER = 'x-kvsim-tool-calls';

/** Proxies commonly refuse a header line over 8 KB. */
const MAX_HINT_LENGTH = 4096;

const hint = z
  .array(
    z.object({ name: z.string().max(MAX_TOOL_NAME), args: z.string().max(MAX_SUMMARY_LENGTH) }),
  )
  .max(MAX_CALLS);

/** Leaves out the last calls if there are too many. */
export function encodeToolHint(calls: readonly ToolCall[]): string {
  const kept = calls.slice(0, MAX_CALLS).map(({ name, args }) => ({
    name: name.slice(0, MAX_TOOL_NAME),
    args: args.slice(0, MAX_SUMMARY_LENGTH),
  }));
  const text = Buffer.from(JSON.stringify(kept)).toString('base64url');
  return text.length <= MAX_HINT_LENGTH ? text : encodeToolHint(kept.slice(0, -1));
}

/** No calls if the header is absent or malformed. */
export function decodeToolHint(text: string | undefined): ToolCall[] {
  if (!text) return [];
  try {
    return hint.parse(JSON.parse(Buffer.from(text, 'base64url').toString()));
  } catch {
    return [];
  }
}
