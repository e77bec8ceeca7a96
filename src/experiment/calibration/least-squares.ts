export type Residuals = (parameters: readonly number[]) => readonly number[];

export interface SolverOptions {
  /** The change in each parameter from which slopes are taken. */
  readonly step: number;
  readonly iterations: number;
  /** Stop when no parameter moves by more than this. */
  readonly tolerance: number;
}

const DAMPINGS = [1e-6, 1e-3, 1e-2, 0.1, 1, 10, 100];

/** No parameter moves further in one iteration. Ours are logarithms, so this is a factor of e. */
const LONGEST_MOVE = 1;

/** The parameters near `start` with the least sum of squared residuals (Levenberg-Marquardt). */
export function minimize(
  residuals: Residuals,
  start: readonly number[],
  { step, iterations, tolerance }: SolverOptions,
): number[] {
  let best = [...start];
  let errors = residuals(best);
  for (let iteration = 0; iteration < iterations; iteration++) {
    const slopes = jacobian(residuals, best, step);
    const gradient = slopes.map((column) => dot(column, errors));
    const curvature = gram(slopes);
    let moved = 0;
    for (const damping of DAMPINGS) {
      const move = dampedMove(curvature, gradient, damping);
      const trial = best.map((value, i) => value + move[i]);
      const trialErrors = residuals(trial);
      if (!(dot(trialErrors, trialErrors) < dot(errors, errors))) continue;
      [best, errors, moved] = [trial, trialErrors, Math.max(...move.map(Math.abs))];
      break;
    }
    if (moved <= tolerance) break;
  }
  return best;
}

/** For each parameter, the slope of every residual, by central differences. */
export function jacobian(residuals: Residuals, at: readonly number[], step: number): number[][] {
  return at.map((value, i) => {
    const above = residuals(at.with(i, value + step));
    const below = residuals(at.with(i, value - step));
    return above.map((high, row) => (high - below[row]) / (2 * step));
  });
}

/** Each parameter's standard error for residuals of unit variance, with the others free to move. */
export function standardErrors(slopes: readonly (readonly number[])[]): number[] {
  const curvature = gram(slopes).map((row, i) => row.with(i, row[i] + 1e-9));
  return slopes.map((_, i) => {
    const unit = slopes.map((_, j) => (i === j ? 1 : 0));
    return Math.sqrt(Math.abs(solve(curvature, unit)[i]));
  });
}

/** Shrinks a residual far beyond `scale`, so that outliers count less (the pseudo-Huber loss). */
export function soften(residual: number, scale: number): number {
  return residual * Math.sqrt(2 / (1 + Math.sqrt(1 + (residual / scale) ** 2)));
}

function dampedMove(curvature: number[][], gradient: number[], damping: number): number[] {
  const damped = curvature.map((row, i) => row.with(i, row[i] * (1 + damping) + 1e-9));
  return solve(damped, gradient).map((x) => Math.max(-LONGEST_MOVE, Math.min(LONGEST_MOVE, -x)));
}

function gram(columns: readonly (readonly number[])[]): number[][] {
  return columns.map((a) => columns.map((b) => dot(a, b)));
}

function dot(a: readonly number[], b: readonly number[]): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += a[i] * b[i];
  return sum;
}

/** Gauss-Jordan elimination, which needs no pivoting on a positive definite matrix. */
function solve(matrix: readonly number[][], right: readonly number[]): number[] {
  const rows = matrix.map((row, i) => [...row, right[i]]);
  rows.forEach((pivot, i) => {
    for (const row of rows) {
      if (row === pivot) continue;
      const factor = row[i] / pivot[i];
      for (let j = i; j < row.length; j++) row[j] -= factor * pivot[j];
    }
  });
  return rows.map((row, i) => row[rows.length] / row[i]);
}
