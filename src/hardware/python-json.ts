import { readFileSync } from 'node:fs';
import { InputError } from '../base/errors.js';
import { readJsonFile } from '../base/files.js';

/**
 * Python writes Infinity and NaN, which JSON lacks; Mamba configs and benchmark results have them in
 * fields of no use here. As nulls they parse, and a field that is of use is then refused by name.
 */
export function nullNonFinite(text: string): string {
  return text.replace(/([:,[]\s{0,99})(?:-?Infinity|NaN)\b/g, '$1null');
}

export function readPythonJsonFile(path: string): unknown {
  try {
    return readJsonFile(path);
  } catch (error) {
    if (!(error instanceof InputError && error.message.includes('not valid JSON'))) throw error;
    try {
      return JSON.parse(nullNonFinite(new TextDecoder().decode(readFileSync(path))));
    } catch {
      throw error;
    }
  }
}
