import { errorAt } from '../input/fields.js';
import { isArrow } from '../store/arrow-frames.js';
import { type ByteFormat, ForeignFile } from './format.js';

export const kvsimArrow: ByteFormat = {
  name: 'kvsim-arrow',
  isOwn: true,
  recognises: ({ head }) => isArrow(head),
  async read(source, reading) {
    const [bytes, { decodeArrow }] = await Promise.all([
      source.whole(),
      import('../store/arrow-read.js'),
    ]);
    try {
      reading.stored.push(decodeArrow(bytes));
    } catch (error) {
      throw error instanceof ForeignFile ? error : errorAt(source.path, error);
    }
  },
};
