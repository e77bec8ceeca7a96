/** Tables as people and spreadsheets save them: any usual separator, a title above the header. */
import { pipeline } from 'node:stream/promises';
import { InputError, messageOf } from '../../base/errors.js';
import type { Notes } from '../notes.js';
import { errorAt } from './fields.js';
import { LIMITS } from './limits.js';
import type { Source } from './source.js';

const SEPARATORS = [',', ';', '\t', '|'];
const MAX_TITLE_LINES = 50;

export interface Header {
  readonly line: number;
  readonly separator: string;
  /** In lower case, without anything but letters and digits. */
  readonly names: readonly string[];
}

export function columnKey(name: string): string {
  return name.toLowerCase().replace(/[^a-z\d]/g, '');
}

/** The first line whose column keys `isHeader` accepts. */
export function findHeader(
  source: Source,
  isHeader: (names: readonly string[]) => boolean,
): Header | undefined {
  const lines = source.headText.split(/\r\n|\r|\n/, MAX_TITLE_LINES);
  for (const [index, text] of lines.entries()) {
    if (/^\s*[[{]/.test(text)) return undefined;
    for (const separator of SEPARATORS) {
      const names = text.split(separator).map(columnKey);
      if (isHeader(names)) return { line: index + 1, separator, names };
    }
  }
  return undefined;
}

/** Calls `onRow` with each row below the header that is not blank, a comment or the header again. */
export async function readRows(
  source: Source,
  header: Header,
  notes: Notes,
  onRow: (cells: readonly string[]) => void,
): Promise<void> {
  const { parse, CsvError } = await import('csv-parse');
  const width = header.names.findLastIndex((name) => name !== '') + 1;
  let short: { line: number; cells: number } | undefined;

  function accept(cells: string[], line: number): void {
    const filled = cells.findLastIndex((cell) => cell !== '') + 1;
    if (filled === 0 || (cells[0].startsWith('#') && filled === 1)) return;
    if (cells.every((cell, i) => columnKey(cell) === (header.names[i] ?? ''))) return;
    if (isUnitsOrTotal(cells)) {
      notes.add('Skipped {row} of units or totals', 1, `${source.path}:${line}`);
      return;
    }
    if (short) throw wrongWidth(short.line, short.cells);
    if (filled > header.names.length) throw wrongWidth(line, filled);
    try {
      if (cells.length < width) short = { line, cells: cells.length };
      else onRow(cells);
    } catch (error) {
      throw errorAt(`${source.path}:${line}`, error);
    }
  }

  function wrongWidth(line: number, cells: number): InputError {
    return new InputError(`${source.path}:${line}: has ${cells} of the header's ${width} columns`);
  }

  const parser = parse({
    delimiter: header.separator,
    record_delimiter: ['\r\n', '\n', '\r'],
    from_line: header.line + 1,
    max_record_size: LIMITS.rowLength,
    relax_column_count: true,
    relax_quotes: true,
    skip_empty_lines: true,
    on_record: (cells: string[], { lines }) =>
      void accept(
        cells.map((cell) => cell.normalize('NFKC').trim()),
        lines,
      ),
  });
  try {
    await pipeline(source.text(), parser.resume());
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    throw new InputError(`${source.path}:${error.lines}: ${messageOf(error).split('\n')[0]}`);
  }
  if (short) notes.add('Skipped {cut-off last line}', 1, `${source.path}:${short.line}`);
}

function isUnitsOrTotal(cells: readonly string[]): boolean {
  const isUnits = cells.every((cell) => /^[([]?(|ms|s|tokens?|count|-)[)\]]?$/i.test(cell));
  return isUnits || /^((grand |sub)?totals?|sum):?$/i.test(cells[0]);
}

const GROUPED = /^\d{1,3}([ ,.'’_])\d{3}(\1\d{3})*([.,]\d+)?$/;

/** Rewrites a number's cell as `Number` reads it, where only one reading is possible. */
export function plainNumber(cell: string, field: string, separator: string): string {
  if (/^\d*$/.test(cell)) return cell;
  const [, group, moreGroups, fraction = ''] = GROUPED.exec(cell) ?? [];
  if (group === undefined || cell.startsWith('0') || fraction.startsWith(group)) {
    return /^\d+,\d+(e[+-]?\d+)?$/i.test(cell) ? cell.replace(',', '.') : cell;
  }
  if ('.,'.includes(group) && !moreGroups && !fraction) {
    // Those who separate columns with commas write a decimal point.
    if (separator === ',') return cell.replace(',', '');
    throw new InputError(
      `${field} "${cell}" may be in thousands or have decimals; save it without a thousands separator, or with commas between columns`,
    );
  }
  return cell.replaceAll(group, '').replace(',', '.');
}
