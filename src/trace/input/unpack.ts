import { createRequire } from 'node:module';
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';

type Chunks = AsyncIterable<Uint8Array>;

export interface Packing {
  readonly name: string;
  readonly magic: readonly number[];
  unpack(packed: Chunks): Chunks;
}

/** A few bytes of zstd can stand for 128 KiB, so small pieces keep each step's output bounded. */
const ZSTD_PIECE_BYTES = 2048;

const PACKINGS: readonly Packing[] = [
  { name: 'gzip', magic: [0x1f, 0x8b], unpack: gunzip },
  { name: 'xz', magic: [0xfd, 0x37, 0x7a, 0x58, 0x5a, 0x00], unpack: unxz },
  { name: 'zstd', magic: [0x28, 0xb5, 0x2f, 0xfd], unpack: unzstd },
  // pzstd opens with a skippable frame.
  { name: 'zstd', magic: [0x50, 0x2a, 0x4d, 0x18], unpack: unzstd },
];

export function packingOf(head: Uint8Array): Packing | undefined {
  return PACKINGS.find(({ magic }) => magic.every((byte, i) => head[i] === byte));
}

function gunzip(packed: Chunks): Chunks {
  // Errors reach whoever iterates the result.
  return pipeline(packed, createGunzip({ chunkSize: 2 ** 16 }), () => {});
}

async function* unxz(packed: Chunks): Chunks {
  // Loaders disagree on what `import()` makes of this package.
  const { XzReadableStream }: typeof import('xz-decompress') = createRequire(import.meta.url)(
    'xz-decompress',
  );
  const stream = Readable.toWeb(Readable.from(packed, { objectMode: false }));
  yield* new XzReadableStream(stream as ReadableStream<Uint8Array>);
}

async function* unzstd(packed: Chunks): Chunks {
  const { Decompress } = await import('fzstd');
  const ready: Uint8Array[] = [];
  const decoder = new Decompress((chunk) => ready.push(chunk));
  for await (const chunk of packed) {
    for (let at = 0; at < chunk.length; at += ZSTD_PIECE_BYTES) {
      decoder.push(chunk.subarray(at, at + ZSTD_PIECE_BYTES));
      yield* ready.splice(0);
    }
  }
  decoder.push(new Uint8Array(0), true);
  yield* ready;
}
