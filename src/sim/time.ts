/** The simulator's clock counts whole microseconds; policies and results speak in seconds. */
export const MICROSECONDS = 1e6;

/** The first tick whose time in seconds is not before `seconds`. */
export function tickAtOrAfter(seconds: number): number {
  if (seconds === Number.POSITIVE_INFINITY) return seconds;
  const tick = Math.round(seconds * MICROSECONDS);
  return tick / MICROSECONDS >= seconds ? tick : tick + 1;
}
