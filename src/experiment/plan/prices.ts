import { InputError, unknownChoice } from '../../base/errors.js';
import { formatDollars } from '../../base/text.js';
import { findGpu } from '../../hardware/lookup.js';
import type { TrialSettings } from '../trial.js';
import { PRICE } from './settings.js';

/** Dollars an hour: the user's, or else the catalogue's. */
export class Prices {
  private readonly byGpu = new Map<string, { dollars: number; isGiven: boolean }>();

  constructor(
    gpus: readonly string[],
    given: readonly (string | number)[],
    readonly perHostGib: number,
  ) {
    const entries = given.map((price) => PRICE.exec(String(price).trim()) ?? []);
    const named = new Map(
      entries.map(([, name, dollars]) => [name?.toLowerCase() ?? '', Number(dollars)]),
    );
    const found = gpus.map(findGpu);
    const names = found.map(({ name }) => name.toLowerCase());
    for (const name of named.keys()) {
      if (name && !names.includes(name)) throw unknownChoice('GPU in --price', name, names);
    }
    for (const { name, pricePerHour } of found) {
      const own = named.get(name.toLowerCase()) ?? named.get('');
      const dollars = own ?? pricePerHour;
      if (dollars === undefined) throw new InputError(`give a price, as in --price ${name}=3.50`);
      this.byGpu.set(name, { dollars, isGiven: own !== undefined });
    }
  }

  perReplica({ gpu, tp, hostCacheGb }: TrialSettings): number {
    const dollars = this.byGpu.get(findGpu(gpu).name)?.dollars ?? 0;
    return tp * dollars + hostCacheGb * this.perHostGib;
  }

  isIllustrative(gpu: string): boolean {
    return !this.byGpu.get(gpu)?.isGiven;
  }

  /** "h200 $4.00 (illustrative), h100 $2.10". */
  describe(): string {
    return [...this.byGpu]
      .map(
        ([name, { dollars, isGiven }]) =>
          `${name} ${formatDollars(dollars)}${isGiven ? '' : ' (illustrative)'}`,
      )
      .join(', ');
  }
}
