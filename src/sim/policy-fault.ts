import { InputError, messageOf } from '../base/errors.js';

/** A policy is the user's input, so its failure is reported by name and without a stack. */
export class PolicyFault extends InputError {
  constructor(policy: string, cause: unknown) {
    super(`policy "${policy}" failed: ${messageOf(cause)}`, { cause });
  }
}

export function checkedNumber(value: number, what: string): number {
  if (typeof value === 'number' && !Number.isNaN(value)) return value;
  throw new Error(`its ${what} is ${typeof value === 'string' ? 'a string' : value}, not a number`);
}
