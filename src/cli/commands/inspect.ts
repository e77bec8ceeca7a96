import { formatInspection } from '../../report/terminal/inspect.js';
import { readSettings, readTrace } from '../../trace/read.js';
import { inspectSettings, inspectTrace } from '../../trace/stats/inspect.js';
import { defineCommand } from '../command.js';
import {
  jsonSetting,
  outSetting,
  ProgressBar,
  printJson,
  printReportPath,
  printWarnings,
} from '../output.js';

export default defineCommand({
  operands: {
    usage: '<trace...>',
    help: 'files or folders of any known format; - is standard input',
  },
  settings: inspectSettings.extend({ ...readSettings.shape, json: jsonSetting, out: outSetting }),
  examples: [
    'kvsim inspect ~/.claude/projects',
    'kvsim inspect trace.arrow --concurrency 64 --out report',
  ],
  async run({ concurrency, maxGap, hashBlockSize, json, out }, paths) {
    const bar = new ProgressBar();
    const onProgress = (fraction: number): void => bar.update('reading', fraction);
    const trace = await readTrace(paths, { hashBlockSize, onProgress }).finally(() => bar.clear());
    const summary = inspectTrace(trace, { concurrency, maxGap });
    printWarnings(summary.warnings);
    if (json) printJson(summary);
    else console.log(formatInspection(summary));
    if (!out) return;
    const { writeInspectReport } = await import('../../report/write.js');
    printReportPath(await writeInspectReport(out, summary), { json });
  },
});
