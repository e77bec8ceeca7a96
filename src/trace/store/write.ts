import { existsSync, realpathSync } from 'node:fs';
import { dirname, join, sep } from 'node:path';
import { pipeline, Readable } from 'node:stream';
import { createGzip } from 'node:zlib';
import { InputError } from '../../base/errors.js';
import { checkFolder, writeAtomically } from '../../base/files.js';
import type { Trace } from '../model.js';
import { encodeJsonl } from './jsonl-write.js';

/** Refuses, before any work is done, a file that cannot be written, has no known format or is also read. */
export function checkTarget(path: string, inputs: readonly string[] = []): void {
  storedFormatOf(path);
  checkFolder(dirname(path));
  if (!existsSync(path)) return;
  const within = (place: string): string => join(realpathSync(place), sep);
  if (inputs.some((input) => existsSync(input) && within(path).startsWith(within(input)))) {
    throw new InputError(`${path}: is among the inputs and would be lost; write to another file`);
  }
}

function storedFormatOf(path: string): { isArrow: boolean; isGzip: boolean } {
  const match = /\.(?:(arrow|feather)|jsonl|ndjson)(\.gz)?$/i.exec(path);
  if (!match) throw new InputError(`${path}: the name must end in .arrow, .jsonl or .jsonl.gz`);
  return { isArrow: match[1] !== undefined, isGzip: match[2] !== undefined };
}

/** Writes all of a trace, atomically, as Arrow or kvsim JSONL: the path's ending says which. */
export async function writeTrace(trace: Trace, path: string): Promise<void> {
  const { isArrow, isGzip } = storedFormatOf(path);
  const chunks = isArrow
    ? [(await import('./arrow-write.js')).encodeArrow(trace)]
    : encodeJsonl(trace);
  await writeAtomically(path, isGzip ? gzipped(chunks) : chunks);
}

function gzipped(chunks: Iterable<string | Uint8Array>): AsyncIterable<Uint8Array> {
  // A failure reaches whoever iterates over the result.
  return pipeline(Readable.from(chunks), createGzip(), () => {});
}
