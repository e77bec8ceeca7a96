import { InputError } from '../../base/errors.js';
import { formatCount } from '../../base/text.js';
import type { RecordFormat, RecordReader } from '../formats/format.js';
import type { Notes } from '../notes.js';
import { isObject, type JsonObject } from './fields.js';
import { LIMITS } from './limits.js';
import type { Source } from './source.js';
import { splitterFor } from './split.js';

/** How many records may stand before the first that shows the format. */
const DETECTION_RECORDS = 200;

interface Entry {
  /** Absent where the text is not a JSON object. */
  readonly record: JsonObject | undefined;
  readonly line: number;
  readonly isLast: boolean;
  /** A title or a comment: it does not even start as JSON does. */
  readonly isProse: boolean;
}

/** Detects the format of one file's records, and hands them to that format's reader. */
export class RecordFile {
  private chosen?: { format: RecordFormat; reader: RecordReader };
  private readonly undetected: Entry[] = [];
  private damagedInARow = 0;
  private hasRecords = false;
  /** The line of the entry that a reader has, while it has one. */
  private lineInHand = 0;

  constructor(
    private readonly source: Source,
    private readonly formats: readonly RecordFormat[],
    private readonly readerOf: (format: RecordFormat) => RecordReader,
    private readonly notes: Notes,
  ) {}

  /** Resolves to false if no format knows the file. */
  async read(): Promise<boolean> {
    const { source } = this;
    // A tar archive holds lines of JSON too, but opens with a name and zeros.
    const isBinary = source.headText.slice(0, 512).includes('\0');
    if (isBinary || !/^[ \t[]*\{/m.test(source.headText)) return false;
    const splitter = splitterFor(source.headText, (text, isLast) => {
      if (this.hasGivenUp()) return;
      this.accept({
        record: parse(text),
        line: splitter.line,
        isLast,
        isProse: !/^[[{"]/.test(text),
      });
    });
    const atLine = (step: () => void): void => {
      try {
        step();
      } catch (error) {
        if (!(error instanceof InputError)) throw error;
        throw new InputError(
          `${source.path}:${this.lineInHand || splitter.line}: ${error.message}`,
        );
      }
    };
    for await (const chunk of source.text()) {
      atLine(() => splitter.write(chunk));
      if (this.hasGivenUp()) return false;
    }
    atLine(() => splitter.end());
    this.chosen?.reader.endFile?.();
    return this.chosen !== undefined;
  }

  private hasGivenUp(): boolean {
    return this.undetected.length > DETECTION_RECORDS;
  }

  private accept(entry: Entry): void {
    if (this.chosen) {
      this.deliver(entry, this.chosen.format, this.chosen.reader);
      return;
    }
    this.undetected.push(entry);
    const { record } = entry;
    const format = record && this.formats.find((candidate) => candidate.recognises(record));
    if (!format) return;
    this.chosen = { format, reader: this.readerOf(format) };
    this.chosen.reader.startFile?.(this.source.path);
    for (const earlier of this.undetected.splice(0)) this.accept(earlier);
  }

  private deliver(entry: Entry, format: RecordFormat, reader: RecordReader): void {
    this.lineInHand = entry.line;
    if (entry.record) {
      this.damagedInARow = 0;
      this.hasRecords = true;
      this.checkFormat(entry.record, format);
      reader.read(entry.record, entry.line);
    } else {
      this.skip(entry, format);
    }
    this.lineInHand = 0;
  }

  /** A log's reader passes over records that it does not know, and so would lose these. */
  private checkFormat(record: JsonObject, format: RecordFormat): void {
    if (!format.toleratesDamage || format.recognises(record)) return;
    const other = this.formats.find((candidate) => candidate.recognises(record));
    if (!other) return;
    throw new InputError(
      `a ${other.name} record in a ${format.name} file; give each format its own file`,
    );
  }

  private skip({ line, isLast, isProse }: Entry, format: RecordFormat): void {
    const isTitle = isProse && !this.hasRecords;
    if (!format.toleratesDamage && !isLast && !isTitle) throw new InputError('not a JSON object');
    if (++this.damagedInARow > LIMITS.damagedLines) {
      throw new InputError(
        `more than ${formatCount(LIMITS.damagedLines)} lines in a row are not JSON`,
      );
    }
    this.notes.add('Skipped {line} of cut-off or invalid JSON', 1, `${this.source.path}:${line}`);
  }
}

function parse(text: string): JsonObject | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}
