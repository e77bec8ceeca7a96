const WINDOW = 100;
const CANDIDATES = 32;
const SHORTEST_TTL = 0.05;

/** The mean of the last hundred values. */
export class WindowMean {
  private readonly values = new Float64Array(WINDOW);
  private count = 0;
  private sum = 0;

  get isFull(): boolean {
    return this.count >= WINDOW;
  }

  get mean(): number {
    return this.count === 0 ? 0 : this.sum / Math.min(this.count, WINDOW);
  }

  add(value: number): void {
    const slot = this.count++ % WINDOW;
    this.sum += value - this.values[slot];
    this.values[slot] = value;
  }
}

/** A log-normal fitted to the last hundred gaps. */
export class GapWindow {
  private readonly logs = new WindowMean();
  private readonly squares = new WindowMean();

  add(seconds: number): void {
    if (seconds <= 0) return;
    const log = Math.log(seconds);
    this.logs.add(log);
    this.squares.add(log * log);
  }

  /** The t that maximises cost × P(gap < t) − E[min(gap, t)]; 0 until the window is full. */
  bestTimeToLive(missCost: number, limit: number): number {
    const longest = Math.min(limit, missCost);
    if (!this.logs.isFull || longest <= 0) return 0;
    const mu = this.logs.mean;
    const sigma = Math.sqrt(Math.max(1e-12, this.squares.mean - mu * mu));
    const meanGap = Math.exp(mu + (sigma * sigma) / 2);
    const from = Math.log(Math.min(SHORTEST_TTL, longest));
    const step = (Math.log(longest) - from) / (CANDIDATES - 1);
    let best = 0;
    let mostSaved = 0;
    for (let i = 0; i < CANDIDATES; i++) {
      const log = from + i * step;
      const ttl = Math.exp(log);
      const z = (log - mu) / sigma;
      const chance = normalBelow(z);
      const saved = missCost * chance - meanGap * normalBelow(z - sigma) - ttl * (1 - chance);
      if (saved >= mostSaved) {
        best = ttl;
        mostSaved = saved;
      }
    }
    return best;
  }
}

/** Abramowitz and Stegun 26.2.16, good to 1e-5, and in the lower tail to a few percent of itself. */
function normalBelow(z: number): number {
  const t = 1 / (1 + 0.33267 * Math.abs(z));
  const density = Math.exp((-z * z) / 2) / Math.sqrt(2 * Math.PI);
  const tail = density * t * (0.4361836 + t * (-0.1201676 + t * 0.937298));
  return z < 0 ? tail : 1 - tail;
}
