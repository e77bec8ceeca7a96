import { formatInspection } from '../../report/terminal/inspect.js';
import { readSettings, readTrace } from '../../trace/read.js';
import { inspectSettings, inspectTrace } from '../../trace/stats/inspect.js';
import { defineCommand } from '../command.js';
import { jsonSetting, ProgressBar, printJson, printWarnings } from '../output.js';

export default defineCommand({
  operands: {
    usage: '<trace...>',
    help: 'files or folders of any known format; - is standard input',
  },
  settings: inspectSettings.extend({ ...readSettings.shape, json: jsonSetting }),
  examples: [
    'kvsim inspect ~/.claude/projects',
    'kvsim inspect trace.arrow --concurrency 64 --out report',
  ],
  async run({ concurrency, maxGap, hashBlockSize, json }, paths) {
    const bar = new ProgressBar();
    const onProgress = (fraction: number): void => bar.update('reading', fraction);
    const trace = await readTrace(paths, { hashBlockSize, onProgress }).finally(() => bar.clear());
    const summary = inspectTrace(trace, { concurrency, maxGap });
    if (json) return printJson(summary);
    console.log(formatInspection(summary));
    printWarnings(summary.warnings);
  },
});
