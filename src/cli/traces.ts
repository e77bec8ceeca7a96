import type { Trace } from '../trace/model.js';
import { readTrace } from '../trace/read.js';
import { withProgress } from './output.js';

export const traceOperands = {
  usage: '<trace...>',
  help: 'files or folders of any known format; - for standard input',
};

export function readWithProgress(
  paths: string[],
  hashBlockSize: number | undefined,
): Promise<Trace> {
  return withProgress((bar) =>
    readTrace(paths, { hashBlockSize, onProgress: (done) => bar.update('reading', done) }),
  );
}
