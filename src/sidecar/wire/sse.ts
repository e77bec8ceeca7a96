const LINE_FEED = 0x0a;
const CARRIAGE_RETURN = 0x0d;

/** Cuts a stream of server-sent events into frames, wherever its chunks happen to end. */
export class FrameSplitter {
  /** The size of the frame that has begun and not ended. */
  pendingBytes = 0;
  private pending: Buffer[] = [];
  private lineBytes = 0;
  private lastByte = 0;

  /** Returns the frames that `chunk` completes, each with the blank line that ends it. */
  push(chunk: Buffer): Buffer[] {
    const frames: Buffer[] = [];
    let frameStart = 0;
    let lineStart = 0;
    for (let end = chunk.indexOf(LINE_FEED); end >= 0; end = chunk.indexOf(LINE_FEED, lineStart)) {
      const length = this.lineBytes + end - lineStart;
      const last = end > 0 ? chunk[end - 1] : this.lastByte;
      this.lineBytes = 0;
      lineStart = end + 1;
      if (length > (last === CARRIAGE_RETURN ? 1 : 0)) continue;
      this.keep(chunk.subarray(frameStart, lineStart));
      frames.push(this.takePending());
      frameStart = lineStart;
    }
    this.lineBytes += chunk.length - lineStart;
    this.lastByte = chunk.at(-1) ?? this.lastByte;
    if (frameStart < chunk.length) this.keep(chunk.subarray(frameStart));
    return frames;
  }

  takePending(): Buffer {
    const bytes = joined(this.pending);
    this.pending = [];
    this.pendingBytes = 0;
    return bytes;
  }

  private keep(piece: Buffer): void {
    this.pending.push(piece);
    this.pendingBytes += piece.length;
  }
}

/** Like `Buffer.concat`, without a copy of a single piece. */
export function joined(pieces: readonly Buffer[]): Buffer {
  return pieces.length === 1 ? pieces[0] : Buffer.concat(pieces);
}

/** The text of a frame's `data` lines. */
export function dataOf(frame: Buffer): string {
  const lines = frame.toString().split('\n');
  return lines
    .filter((line) => line.startsWith('data:'))
    .map((line) => line.slice('data:'.length))
    .join('\n')
    .trim();
}
