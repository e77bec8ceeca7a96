import { plural, printable } from '../../base/text.js';
import { placeOf } from '../../experiment/runners/redis.js';
import { startWorker, workerSettings } from '../../experiment/runners/worker.js';
import { defineCommand } from '../command.js';

export default defineCommand({
  settings: workerSettings,
  examples: [
    'kvsim worker --queue redis://127.0.0.1:6379',
    'kvsim worker --queue redis://127.0.0.1:6379 --workers 8 --allow-files',
  ],
  async run(settings) {
    const onNote = (note: string): void => console.error(printable(note));
    const worker = await startWorker(settings, { onNote });
    onNote(
      `Taking cells from Redis at ${placeOf(settings.queue)}, on ${plural(settings.workers, 'thread')}.`,
    );
    await new Promise<void>((resolve) => {
      const stop = (): void => {
        // With the handlers gone, a second signal ends the process at once.
        process.off('SIGINT', stop).off('SIGTERM', stop);
        resolve();
      };
      process.on('SIGINT', stop).on('SIGTERM', stop);
    });
    onNote('Finishing the cells in hand.');
    await worker.close();
  },
});
