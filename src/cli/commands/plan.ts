import { join } from 'node:path';
import { writeAtomically } from '../../base/files.js';
import { plan } from '../../experiment/plan/plan.js';
import { planSettings } from '../../experiment/plan/settings.js';
import { formatPlan } from '../../report/terminal/plan.js';
import { readSettings, readTrace } from '../../trace/read.js';
import { inspectTrace } from '../../trace/stats/inspect.js';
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
  operands: { usage: '<trace...>', help: 'files or folders of any known format' },
  settings: planSettings.extend({ ...readSettings.shape, json: jsonSetting, out: outSetting }),
  examples: [
    'kvsim plan ~/.claude/projects --policy vllm,cachewise,keepwarm',
    'kvsim plan ~/.claude/projects --developers 200 --gpu h100,h200 --tp 1,2 --out plan',
    'kvsim plan trace.arrow --sessions 80 --ttft p90=2s,p99=20s --tpot 50ms --price h200=3.20',
  ],
  async run({ json, out, hashBlockSize, ...settings }, paths) {
    const reading = new ProgressBar();
    const trace = await readTrace(paths, {
      hashBlockSize,
      onProgress: (done) => reading.update('reading', done),
    }).finally(() => reading.clear());
    const bar = new ProgressBar();
    const result = await plan(trace, settings, {
      onProgress: (done) => bar.update('searching', done),
    }).finally(() => bar.clear());

    if (json) printJson(result);
    else {
      printWarnings(result.warnings);
      console.log(formatPlan(result));
    }
    if (!out) return;
    await writeAtomically(join(out, 'plan.json'), `${JSON.stringify(result, null, 2)}\n`);
    const { writePlanReport } = await import('../../report/write.js');
    const report = await writePlanReport(
      out,
      result,
      inspectTrace(trace, { maxGap: settings.maxGap }),
    );
    printReportPath(report, { json });
  },
});
