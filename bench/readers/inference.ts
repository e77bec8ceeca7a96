/**
 * How far the inference rule is from the truth: reads WEKA's conversations with their block ids, then
 * without, and compares the ideal hit rates.
 *
 *   npx tsx bench/readers/inference.ts weka/traces.jsonl.xz
 */
import { appendFileSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { formatCount } from '../../src/base/text.js';
import { inspectTrace, readTrace, type Trace } from '../../src/trace/index.js';
import { openSource } from '../../src/trace/input/source.js';
import { splitterFor } from '../../src/trace/input/split.js';

async function writeWithoutHashes(path: string, target: string): Promise<void> {
  const source = await openSource({ path, size: 0 }, () => {});
  const splitter = splitterFor(source.headText, (text) => {
    const stripped = text.replace(/"hash_ids":\s*\[[^\]]*\]/g, '"stripped":true');
    appendFileSync(target, `${JSON.stringify(JSON.parse(stripped))}\n`);
  });
  for await (const chunk of source.text()) splitter.write(chunk);
  splitter.end();
}

function show(label: string, trace: Trace): number {
  const { idealHitRate, promptTokens, outputTokens } = inspectTrace(trace);
  const missed = formatCount((1 - idealHitRate) * promptTokens);
  const outputShare = ((100 * outputTokens) / promptTokens).toFixed(2);
  console.log(
    `${label}: ideal hit rate ${(100 * idealHitRate).toFixed(2)}%, ${missed} tokens to prefill (outputs are ${outputShare}% of prompts)`,
  );
  return idealHitRate;
}

const [path] = process.argv.slice(2);
if (!path) throw new Error("name WEKA's conversations, as one file");
const folder = mkdtempSync(join(tmpdir(), 'kvsim-'));
try {
  const stripped = join(folder, 'stripped.jsonl');
  await writeWithoutHashes(path, stripped);
  const exact = show('With block ids', await readTrace(path));
  const inferred = show('Inferred', await readTrace(stripped));
  console.log(`The rule moves it by ${(100 * (inferred - exact)).toFixed(2)} points`);
} finally {
  rmSync(folder, { recursive: true });
}
