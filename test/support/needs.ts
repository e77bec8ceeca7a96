import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const projectRoot = fileURLToPath(new URL('../..', import.meta.url));

export function sharedPath(...parts: string[]) {
  return join(projectRoot, '..', 'shared', ...parts);
}

/**
 * For `describe.skipIf`: says that tests are skipped where `what` is absent.
 * With KVSIM_REQUIRE_ALL set, as in `.ci/run`, its absence is an error instead.
 */
export function lacks(what: string, present: unknown) {
  if (present) return false;
  if (process.env.KVSIM_REQUIRE_ALL) throw new Error(`${what} is required but absent`);
  console.warn(`Skipped: these tests need ${what}`);
  return true;
}

export function lacksShared(...parts: string[]) {
  return lacks(join('..', 'shared', ...parts), existsSync(sharedPath(...parts)));
}

/** The full path of a program on PATH, if there is one. */
export function findProgram(...names: string[]) {
  const folders = (process.env.PATH ?? '').split(':');
  return names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
}
