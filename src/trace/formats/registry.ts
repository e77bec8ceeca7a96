import { cachewise } from './cachewise.js';
import { claudeCode } from './claude-code/reader.js';
import { codex } from './codex/reader.js';
import type { ByteFormat, RecordFormat } from './format.js';
import { kvsimArrow } from './kvsim-arrow.js';
import { kvsimJsonl } from './kvsim-jsonl.js';
import { mooncake } from './mooncake.js';
import { tracelabCsv } from './tracelab-csv.js';
import { tracelabRows } from './tracelab-rows.js';
import { weka } from './weka/reader.js';

/** Asked first, about the start of each file. */
export const byteFormats: readonly ByteFormat[] = [kvsimArrow, tracelabCsv];

/** Where one session comes in two formats, the one that stands first here is kept. */
export const recordFormats: readonly RecordFormat[] = [
  kvsimJsonl,
  claudeCode,
  codex,
  tracelabRows,
  cachewise,
  weka,
  mooncake,
];
