import { statSync } from 'node:fs';
import { z } from 'zod';
import { formatCompact, plural, printable } from '../base/text.js';
import { countRootSessions, type Trace } from '../trace/model.js';
import { writeTrace } from '../trace/store/write.js';
import { jsonSetting, printJson, printWarnings } from './output.js';

/** The flags of the commands that write a trace. */
export const saveSettings = {
  out: z.string().min(1).meta({
    group: 'Output',
    short: 'o',
    placeholder: 'file',
    description: 'the file to write: .arrow, .jsonl or .jsonl.gz',
  }),
  json: jsonSetting,
};

/** Writes a trace and says so. */
export async function saveTrace(trace: Trace, file: string, json: boolean): Promise<void> {
  await writeTrace(trace, file);
  const { synthetic, warnings } = trace;
  const [sessions, requests] = [trace.sessions.count, trace.requests.count];
  const bytes = statSync(file).size;
  if (json) return printJson({ file, bytes, sessions, requests, synthetic, warnings });
  printWarnings(warnings);
  const roots = countRootSessions(trace);
  const subagents = sessions > roots ? ` and ${plural(sessions - roots, 'sub-agent')}` : '';
  const content = `${plural(roots, synthetic ? 'synthetic session' : 'session')}${subagents} with ${plural(requests, 'request')}`;
  console.log(`Wrote ${content} to ${printable(file)} (${formatCompact(bytes)} bytes).`);
}
