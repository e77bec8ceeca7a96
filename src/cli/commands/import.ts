import { z } from 'zod';
import { readSettings } from '../../trace/read.js';
import { anonymizeTrace } from '../../trace/store/anonymize.js';
import { checkTarget } from '../../trace/store/write.js';
import { defineCommand } from '../command.js';
import { saveSettings, saveTrace } from '../save-trace.js';
import { readWithProgress, traceOperands } from '../traces.js';

export default defineCommand({
  operands: traceOperands,
  settings: readSettings.extend({
    ...saveSettings,
    anonymize: z.boolean().default(false).meta({
      group: 'Output',
      description: "replace ids and dates, and keep only the skeleton of each tool's arguments",
    }),
  }),
  examples: [
    'kvsim import ~/.claude/projects ~/.codex/sessions -o trace.arrow',
    'kvsim import trace.arrow --anonymize -o shareable.jsonl.gz',
  ],
  async run({ hashBlockSize, anonymize, out, json }, paths) {
    checkTarget(out, paths);
    const trace = await readWithProgress(paths, hashBlockSize);
    await saveTrace(anonymize ? anonymizeTrace(trace) : trace, out, json);
  },
});
