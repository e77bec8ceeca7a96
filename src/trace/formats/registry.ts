import { claudeCode } from './claude-code/reader.js';
import type { ByteFormat, RecordFormat } from './format.js';

/** Asked first, about the start of each file. */
export const byteFormats: readonly ByteFormat[] = [];

/** Where one session comes in two formats, the one that stands first here is kept. */
export const recordFormats: readonly RecordFormat[] = [claudeCode];
