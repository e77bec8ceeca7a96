import { VERSION } from '../base/version.js';
import type { Simulation } from '../sim/result.js';
import type { Trace } from '../trace/model.js';

const FORMAT_VERSION = 1;

/** Every policy's requests as one Arrow file; docs/reports.md has its columns. */
export async function encodeRows(
  simulations: readonly Simulation[],
  trace: Trace,
): Promise<AsyncIterable<Uint8Array>> {
  const { Bool, Dictionary, Int32, makeData, makeVector, Table, Utf8, vectorFromArray } =
    await import('apache-arrow');
  const { FileWriter } = await import('../trace/store/arrow-write.js');
  const type = new Dictionary(new Utf8(), new Int32());
  const dictionary = vectorFromArray(
    simulations.map(({ result }) => result.policy),
    new Utf8(),
  );
  const [first, ...rest] = simulations.map(({ rows: { count, measured, ...numbers } }, policy) => {
    const bits = new Uint8Array(Math.ceil(count / 8));
    for (let r = 0; r < count; r++) bits[r >> 3] |= measured[r] << (r & 7);
    const columns = Object.entries(numbers).map(([name, column]) => [
      name,
      makeVector(column.subarray(0, count)),
    ]);
    return new Table({
      policy: makeVector(makeData({ type, dictionary, data: new Int32Array(count).fill(policy) })),
      ...Object.fromEntries(columns),
      measured: makeVector(makeData({ type: new Bool(), length: count, data: bits })),
    });
  });
  const table = first.concat(...rest);
  const about = {
    format: FORMAT_VERSION,
    version: VERSION,
    simulated: true,
    synthetic: trace.synthetic,
  };
  table.schema.metadata.set('kvsim.requests', JSON.stringify(about));
  // In pieces, since the whole may be too large for one buffer.
  return new FileWriter().writeAll(table);
}
