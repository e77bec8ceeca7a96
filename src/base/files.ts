import { randomUUID } from 'node:crypto';
import { accessSync, constants, existsSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { fileError, InputError, messageOf } from './errors.js';

type Chunk = string | Uint8Array;

const MAX_JSON_BYTES = 256 * 2 ** 20;

/** Writes beside `path` and renames, so that a reader sees the old file or the whole new one. */
export async function writeAtomically(
  path: string,
  content: Chunk | Iterable<Chunk> | AsyncIterable<Chunk>,
): Promise<void> {
  const partial = `${path}.${randomUUID().slice(0, 8)}.partial`;
  try {
    await mkdir(dirname(path), { recursive: true });
    await writeFile(partial, content, { flush: true });
    await rename(partial, path);
  } catch (error) {
    await rm(partial, { force: true }).catch(() => {});
    throw fileError(path, error);
  }
}

/** Fails now, rather than after a long job, if files could not be written into this folder. */
export function checkFolder(path: string): void {
  let nearest = resolve(path);
  while (!existsSync(nearest)) nearest = dirname(nearest);
  if (!statSync(nearest).isDirectory()) throw new InputError(`${path}: a file is in the way`);
  try {
    accessSync(nearest, constants.W_OK);
  } catch (error) {
    throw fileError(path, error);
  }
}

/** Reads a settings or model file, in UTF-8 or UTF-16, with or without a byte-order mark. */
export function readJsonFile(path: string): unknown {
  let bytes: Buffer;
  try {
    if (statSync(path).size > MAX_JSON_BYTES) {
      throw new InputError(`${path}: larger than the limit of ${MAX_JSON_BYTES / 2 ** 20} MiB`);
    }
    bytes = readFileSync(path);
  } catch (error) {
    throw fileError(path, error);
  }
  const encoding = bytes[0] === 0xff ? 'utf-16le' : bytes[0] === 0xfe ? 'utf-16be' : 'utf-8';
  const text = new TextDecoder(encoding).decode(bytes);
  try {
    return JSON.parse(text);
  } catch (error) {
    const cause = messageOf(error).replace(/\s+/g, ' ');
    const position = /at position (\d+)/.exec(cause)?.[1];
    const line = position ? `:${text.slice(0, Number(position)).split('\n').length}` : '';
    throw new InputError(`${path}${line}: not valid JSON (${cause})`);
  }
}

/** Through any links. False if either is missing. */
export function isSameFile(one: string, other: string): boolean {
  return existsSync(one) && existsSync(other) && realpathSync(one) === realpathSync(other);
}
