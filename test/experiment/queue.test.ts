import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, it, vi } from 'vitest';
import { startWorker } from '../../src/experiment/runners/worker.js';
import { sweep } from '../../src/experiment/sweep/sweep.js';
import { synthesizeTrace } from '../../src/trace/synth/synthesize.js';
import { kvsim, scratchFolder } from '../support/cli.js';
import { findProgram, lacks } from '../support/needs.js';
import {
  background,
  backgroundKvsim,
  blockingPolicy,
  PATIENTLY,
  sweepFiles,
  traceFile,
} from './support.js';

const redisServer = findProgram('redis-server');

async function freePort() {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');
  return port;
}

async function startRedis(port: number, ...extra: string[]) {
  const args = ['--bind', '127.0.0.1', '--port', `${port}`, '--save', '', '--dir', scratchFolder()];
  const { output, kill } = background(redisServer, [...args, ...extra]);
  await vi.waitUntil(() => /Ready to accept/i.test(output.stdout), PATIENTLY);
  return { url: `redis://127.0.0.1:${port}`, port, kill };
}

describe.skipIf(lacks('redis-server', redisServer))('a sweep over Redis', () => {
  it('writes the same files as on one machine, though one of two workers is killed in a cell', async () => {
    const { url } = await startRedis(await freePort());
    const folder = scratchFolder();
    const policy = blockingPolicy(folder);
    const grid = ['--policy', `${policy.path},cachewise`, '--max-hold', '240,99', '--seeds', '2'];
    const args = ['sweep', await traceFile(folder), ...grid, '--out'];
    const [local, queued] = [join(folder, 'local'), join(folder, 'queued')];
    expect(kvsim([...args, local, '--workers', '1']).status).toBe(0);

    writeFileSync(policy.block, '');
    const sweeping = backgroundKvsim([...args, queued, '--queue', url]);
    await vi.waitUntil(
      () => /Waiting for a "kvsim worker"/.test(sweeping.output.stderr),
      PATIENTLY,
    );
    const work = () =>
      backgroundKvsim(['worker', '--queue', url, '--workers', '1', '--allow-files']);
    const doomed = work();
    await vi.waitUntil(policy.isReached, PATIENTLY);
    const survivor = work();
    await vi.waitUntil(() => /Taking cells/.test(survivor.output.stderr), PATIENTLY);
    await doomed.kill();
    rmSync(policy.block);

    expect(await sweeping.ended).toBe(0);
    expect(sweepFiles(queued)).toEqual(sweepFiles(local));
    expect(doomed.output.stderr.match(/Finished a cell/g)).toHaveLength(2);
    expect(await survivor.kill('SIGTERM')).toBe(0);
    expect(survivor.output.stderr.match(/Finished a cell/g)).toHaveLength(6);
  });

  it('runs a plug-in only on a worker that allows files, and tries failed cells again', async () => {
    const { url: queue } = await startRedis(await freePort());
    const trace = synthesizeTrace({ sessions: 4 });
    const settings = { policy: ['vllm', blockingPolicy(scratchFolder()).path], seeds: 1, queue };
    const sweepWith = async (allowFiles) => {
      const worker = await startWorker({ queue, workers: 1, allowFiles });
      return sweep(trace, settings).finally(() => worker.close());
    };
    const refused = await sweepWith(false);
    expect(refused.rows).toHaveLength(1);
    expect(refused.failures[0].error).toMatch(/needs --allow-files/);
    expect((await sweepWith(true)).rows).toHaveLength(2);
  });

  it('ends, rather than waits for ever, when Redis restarts without its data', async () => {
    const { url, port, kill } = await startRedis(await freePort());
    const notes = [];
    const sweeping = sweep(
      synthesizeTrace({ sessions: 2 }),
      { queue: url },
      { onNote: (note) => notes.push(note) },
    );
    const failure = sweeping.catch((error) => error.message);
    await vi.waitUntil(() => notes.length > 0, PATIENTLY);
    await kill();
    await startRedis(port);
    expect(await failure).toMatch(/came back without the queue/);
    expect(notes[1]).toMatch(/^Lost Redis at 127.0.0.1/);
  });

  it('names a wrong password or a stopped server, and never prints the password', async () => {
    const { port, kill } = await startRedis(await freePort(), '--requirepass', 'right');
    const work = () => kvsim(['worker', '--queue', `redis://:hunter2@127.0.0.1:${port}`]);
    const wrong = work();
    await kill();
    const stopped = work();
    expect(wrong.stderr).toMatch(/^kvsim: cannot use Redis at 127.0.0.1:\d+: WRONGPASS.*\n$/);
    expect(stopped.stderr).toMatch(/^kvsim: cannot use Redis at .*ECONNREFUSED.*\n$/);
    expect(wrong.stderr + stopped.stderr).not.toContain('hunter2');
    expect([wrong.status, stopped.status]).toEqual([2, 2]);
  });
});
