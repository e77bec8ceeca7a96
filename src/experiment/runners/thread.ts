/** The entry point of a worker thread. */
import { Piscina } from 'piscina';
import { InputError, messageOf } from '../../base/errors.js';
import { type Outcome, runTrial, type Trial } from '../trial.js';

/** An error loses its class between threads, so it travels as data. */
export type Reply = { outcome: Outcome } | { error: string; isInputError: boolean };

export default async function answer(trial: Trial): Promise<Reply> {
  try {
    return { outcome: await runTrial(Piscina.workerData, trial) };
  } catch (error) {
    return { error: messageOf(error), isInputError: error instanceof InputError };
  }
}
