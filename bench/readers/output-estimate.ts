/**
 * The error of the estimate for unfinished output counts, on replies whose count is finished.
 *
 *   npx tsx bench/readers/output-estimate.ts CLAUDE_CODE_PROJECT_FOLDER...
 */
import { formatCount, formatPercent } from '../../src/base/text.js';
import { claudeCode } from '../../src/trace/formats/claude-code/reader.js';
import { Thread } from '../../src/trace/formats/claude-code/thread.js';
import { listFiles } from '../../src/trace/input/paths.js';
import { RecordFile } from '../../src/trace/input/records.js';
import { openSource } from '../../src/trace/input/source.js';
import { estimateOutput } from '../../src/trace/logs/anthropic-usage.js';
import { Notes } from '../../src/trace/notes.js';

const notes = new Notes();
const errors: number[] = [];
let logged = 0;
let estimated = 0;
for (const file of listFiles(process.argv.slice(2), notes)) {
  const thread = new Thread('main', '', []);
  const source = await openSource(file, () => {});
  await new RecordFile(source, [claudeCode], () => thread, notes).read();
  await source.close();
  for (const [i, reply] of thread.replies.entries()) {
    if (!reply.isFinished || reply.outputTokens === 0) continue;
    const estimate = estimateOutput({ ...reply, loggedOutputTokens: 0 }, thread.replies[i + 1]);
    errors.push(Math.abs(estimate / reply.outputTokens - 1));
    logged += reply.outputTokens;
    estimated += estimate;
  }
}
const median = errors.sort((a, b) => a - b)[errors.length >> 1];
console.log(
  `${formatCount(errors.length)} finished replies: median error ${formatPercent(median)}, total ${formatPercent(estimated / logged)} of the truth`,
);
