import { expect, test } from 'vitest';
import { read } from './support.js';

const COLUMNS = 'session_id round_idx prefix_len input_len output_len tool_wait_after_ms';

/** One session, from each round's new tokens and wait. */
function csv(separator, ...rounds) {
  const rows = rounds.map(([tokens, wait], i) => ['a', i, 0, `"${tokens}"`, 1, `"${wait}"`]);
  return [COLUMNS.split(' '), ...rows].map((cells) => `${cells.join(separator)}\n`).join('');
}

test.each([
  [',', ['12000', '145,125'], ['500', '0,5'], 0.145125],
  [';', ['12000', '145,125'], ['500', '1500,25'], 0.145125],
  ['\t', ['12000', '145.125'], ['500', '0.5'], 0.145125],
  [',', ['12000', '145.125'], ['500', '0'], 0.145125],
  [',', ['12,000', '145,125'], ['500', '0'], 145.125],
  [';', ['12.000', '145.125'], ['12.345', '0'], 145.125],
  [';', ['12.000', '145,125'], ['500', '1.500.000'], 0.145125],
  [',', ['12000.000', '145.125'], ['500.000', '0.000'], 0.145125],
])('between %j, %j is read in the light of %j', async (separator, first, second, seconds) => {
  const { requests } = await read(csv(separator, first, second));
  expect(requests.promptTokens[0]).toBe(12_000);
  expect(requests.gapSeconds[0]).toBeCloseTo(seconds, 6);
});

test.each([
  [',', ['12.000', '0'], ['500', '0']],
  [';', ['500', '145,125'], ['500', '0']],
  [';', ['500', '145,125'], ['500', '0,5'], ['500', '0.5']],
])('between %j, nothing settles %j', async (separator, ...rounds) => {
  await expect(read(csv(separator, ...rounds))).rejects.toThrow(/:2: .* may be in thousands/);
});
