// Loaded into the sidecar's process: on SIGUSR2, collects garbage and writes its memory use to a file.
import { renameSync, writeFileSync } from 'node:fs';

process.on('SIGUSR2', () => {
  const path = process.env.KVSIM_HEAP_FILE;
  globalThis.gc();
  writeFileSync(`${path}.partial`, JSON.stringify(process.memoryUsage()));
  renameSync(`${path}.partial`, path);
});
