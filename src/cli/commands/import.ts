import { z } from 'zod';
import { readSettings, readTrace } from '../../trace/read.js';
import { anonymizeTrace } from '../../trace/store/anonymize.js';
import { checkTarget } from '../../trace/store/write.js';
import { defineCommand } from '../command.js';
import { ProgressBar } from '../output.js';
import { saveSettings, saveTrace } from '../save-trace.js';

export default defineCommand({
  operands: {
    usage: '<trace...>',
    help: 'files or folders of any known format; - is standard input',
  },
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
    const bar = new ProgressBar();
    const onProgress = (fraction: number): void => bar.update('reading', fraction);
    const trace = await readTrace(paths, { hashBlockSize, onProgress }).finally(() => bar.clear());
    await saveTrace(anonymize ? anonymizeTrace(trace) : trace, out, json);
  },
});
