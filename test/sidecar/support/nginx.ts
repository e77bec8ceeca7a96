import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { freePort, stopProcess, waitForHealth } from '../../../bench/sidecar/processes.js';
import { scratchFolder } from '../../support/cli.js';
import { findProgram, projectRoot } from '../../support/needs.js';

export const nginxPath = findProgram('nginx') ?? ['/usr/sbin/nginx'].find(existsSync);

/** Runs the manual's own recipe in front of `sidecars`, for as long as the current test. */
export async function nginxBefore(sidecars) {
  const manual = readFileSync(join(projectRoot, 'docs', 'sidecar-routers.md'), 'utf8');
  const address = `127.0.0.1:${await freePort()}`;
  const upstreams = sidecars.map(({ url }) => new URL(url).host);
  const recipe = /```nginx\n(.*?)```/s
    .exec(manual)[1]
    .replace(/server gpu(\d):8080/g, (_, n) => `server ${upstreams[(n - 1) % upstreams.length]}`)
    .replace(/listen \S+;/, `listen ${address};`);
  const folder = scratchFolder();
  const paths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (kind) => `${kind}_temp_path ${kind};`,
  );
  const main = 'daemon off; master_process off; pid pid; error_log stderr; events {}';
  writeFileSync(
    join(folder, 'conf'),
    `${main} http { access_log off; ${paths.join(' ')}\n${recipe}}`,
  );
  const child = spawn(nginxPath, ['-p', folder, '-c', 'conf', '-e', 'stderr'], {
    stdio: ['ignore', 'ignore', 'inherit'],
  });
  await once(child, 'spawn');
  onTestFinished(() => stopProcess(child));
  await waitForHealth(`http://${address}`, child, 20);
  return `http://${address}`;
}
