/**
 * apache-arrow trusts the counts in a file's metadata, so one wrong byte can make it loop or
 * allocate without end. This walks the messages first, and bounds every count that it will use.
 * Field numbers are those of File.fbs, Message.fbs and Schema.fbs in the Arrow specification.
 */
import { InputError } from '../../base/errors.js';

const MAGIC = 'ARROW1';
const CONTINUATION = -1;
const Kind = { dictionary: 2, batch: 3 } as const;

/** Fields, batches and pairs of metadata in one flatbuffer; and the bytes of its names and values. */
const MAX_ITEMS = 4000;
const MAX_TEXT = 2 ** 26;

export function isArrow(head: Buffer): boolean {
  return head.toString('latin1', 0, MAGIC.length) === MAGIC;
}

/** Throws a `RangeError` on damage. */
export function checkFrames(bytes: Uint8Array): void {
  const file = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  if (!isArrow(file.subarray(-MAGIC.length))) throw new RangeError('its end is missing');
  const footerEnd = file.length - MAGIC.length - 4;
  const footerStart = footerEnd - file.readUInt32LE(footerEnd);
  if (footerStart < MAGIC.length) throw new RangeError('the footer is out of range');
  const blocks = new Flatbuffer(file.subarray(footerStart, footerEnd)).checkFooter(footerStart);
  let end = 0;
  for (const { offset, kind } of blocks.sort((a, b) => a.offset - b.offset)) {
    if (offset < end || file.readInt32LE(offset) !== CONTINUATION) {
      throw new RangeError('a message is out of place');
    }
    const bodyStart = offset + 8 + file.readUInt32LE(offset + 4);
    const message = new Flatbuffer(file.subarray(offset + 8, bodyStart));
    end = bodyStart + message.checkMessage(kind, footerStart - bodyStart);
  }
}

class Flatbuffer {
  private items = 0;
  private text = 0;

  constructor(private readonly bytes: Buffer) {}

  /** Returns where the file's messages are. */
  checkFooter(maxOffset: number): { offset: number; kind: number }[] {
    const footer = this.follow(0);
    const schema = this.follow(this.required(footer, 1));
    this.checkFields(schema, 1);
    this.checkPairs(schema, 2);
    // The list of each kind of message happens to be the field with that kind's number.
    return Object.values(Kind).flatMap((kind) =>
      this.vector(footer, kind, 24).map((at) => ({ offset: this.bounded(at, maxOffset), kind })),
    );
  }

  /** Returns the length of the body that follows. */
  checkMessage(kind: number, bytesLeft: number): number {
    const message = this.follow(0);
    if (this.bytes[this.required(message, 1)] !== kind) {
      throw new RangeError('a message is of the wrong kind');
    }
    const header = this.follow(this.required(message, 2));
    const bodyLength = this.bounded(this.field(message, 3), bytesLeft);
    this.checkPairs(message, 4);
    this.checkBatch(
      kind === Kind.batch ? header : this.follow(this.required(header, 1)),
      bodyLength,
    );
    return bodyLength;
  }

  private checkFields(table: number, slot: number): void {
    for (const item of this.vector(table, slot, 4)) {
      const field = this.follow(item);
      this.checkText(field, 0);
      this.checkFields(field, 5);
      this.checkPairs(field, 6);
    }
  }

  private checkPairs(table: number, slot: number): void {
    for (const item of this.vector(table, slot, 4)) {
      this.checkText(this.follow(item), 0);
      this.checkText(this.follow(item), 1);
    }
  }

  private checkText(table: number, slot: number): void {
    const at = this.field(table, slot);
    if (at > 0) this.text += this.bytes.readUInt32LE(this.follow(at));
    if (this.text > MAX_TEXT) throw new RangeError('the metadata is too long');
  }

  private checkBatch(batch: number, bodyLength: number): void {
    if (this.field(batch, 3) > 0) {
      throw new InputError('compressed Arrow is not read; write it again without compression');
    }
    this.bounded(this.field(batch, 0), bodyLength);
    for (const node of this.vector(batch, 1, 16)) this.bounded(node, bodyLength);
    for (const region of this.vector(batch, 2, 16)) {
      this.bounded(region + 8, bodyLength - this.bounded(region, bodyLength));
    }
    for (const count of this.vector(batch, 4, 8)) this.bounded(count, MAX_ITEMS);
  }

  /** The 64-bit number at a position, or 0 for an absent field. */
  private bounded(at: number, max: number): number {
    const value = at > 0 ? Number(this.bytes.readBigInt64LE(at)) : 0;
    if (value < 0 || value > max) throw new RangeError('a length is out of range');
    return value;
  }

  /** The positions of a vector's elements. */
  private vector(table: number, slot: number, elementBytes: number): number[] {
    const at = this.field(table, slot);
    if (at === 0) return [];
    const start = this.follow(at);
    const length = this.bytes.readUInt32LE(start);
    this.items += length;
    if (this.items > MAX_ITEMS) throw new RangeError('the metadata has too many parts');
    return Array.from({ length }, (_, i) => start + 4 + i * elementBytes);
  }

  /** The position of a table's field; 0 if it is absent. */
  private field(table: number, slot: number): number {
    const layout = table - this.bytes.readInt32LE(table);
    const entry = 4 + 2 * slot;
    const offset =
      entry < this.bytes.readInt16LE(layout) ? this.bytes.readInt16LE(layout + entry) : 0;
    if (offset < 0) throw new RangeError('a field is out of range');
    return offset === 0 ? 0 : table + offset;
  }

  private required(table: number, slot: number): number {
    const at = this.field(table, slot);
    if (at === 0) throw new RangeError('the metadata is incomplete');
    return at;
  }

  private follow(at: number): number {
    return at + this.bytes.readInt32LE(at);
  }
}
