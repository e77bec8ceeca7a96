import { expect, test } from 'vitest';
import { Random } from '../../src/base/random.js';
import { intervalOf, Resamples } from '../../src/report/pages/run/resample.js';

/** Each session has a level, uniform in [0, 1), that all its requests share. */
function rowsOf(sessions, requestsEach, seed) {
  const random = new Random(seed);
  const levels = Array.from({ length: sessions }, () => random.next());
  const count = sessions * requestsEach;
  const rootSession = new Int32Array(count).map((_, r) => r % sessions);
  const level = Float64Array.from(rootSession, (session) => levels[session]);
  return { count, rootSession, level, measured: new Uint8Array(count).fill(1) };
}

const level = (rows, r) => rows.level[r];

test('intervals hold the true mean and quantile about 19 times in 20, though requests are alike', () => {
  const held = [0, 0];
  for (let seed = 0; seed < 200; seed++) {
    const rows = rowsOf(100, 5, seed);
    const resamples = new Resamples([rows]);
    const figures = [resamples.ratio(rows, level), resamples.quantiles(rows, level, [0.8])[0]];
    [0.5, 0.8].forEach((truth, i) => {
      const { low, high } = intervalOf(figures[i]);
      if (low <= truth && truth <= high) held[i]++;
    });
  }
  for (const count of held) {
    expect(count).toBeGreaterThanOrEqual(180);
    expect(count).toBeLessThan(199);
  }
});

test('drawing many sessions in groups leaves the interval as wide as theory says', () => {
  const rows = rowsOf(20_000, 1, 1);
  const { low, high } = intervalOf(new Resamples([rows]).ratio(rows, level));
  expect((high - low) / ((2 * 1.96) / Math.sqrt(12 * 20_000))).toBeCloseTo(1, 0.5);
});

test('policies share their resamples, and warm-up is left out', () => {
  const rows = rowsOf(30, 4, 1);
  const slower = { ...rows, level: rows.level.map((value, r) => (r < 30 ? 1e9 : 2 * value)) };
  rows.measured.fill(0, 0, 30);
  const resamples = new Resamples([rows, slower]);
  expect(resamples.ratio(slower, level)).toEqual(
    resamples.ratio(rows, level).map((mean) => 2 * mean),
  );
});

test('too few sessions give no interval', () => {
  const rows = rowsOf(9, 100, 1);
  expect(intervalOf(new Resamples([rows]).ratio(rows, level))).toBeUndefined();
});
