import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { accessCheck } from '../../src/sidecar/decisions/access.js';
import { CHAT, FakeClock, oneAtATime, sidecarFor, until } from './support/harness.js';
import { bodyFor } from './support/replies.js';
import { fakeWorker } from './support/worker.js';

const LEASES = '/kvsim/v1/leases';
const STATE = '/kvsim/v1/state';
const PREDICTIONS = '/kvsim/v1/predictions';
const toolCalls = [{ name: 'Bash', arguments: '{"command":"npm test"}' }];

async function setUp(options = {}) {
  const worker = await fakeWorker();
  const clock = new FakeClock();
  const sidecar = await sidecarFor(worker, { policy: oneAtATime, clock, ...options });
  const open = (session, fields = {}) =>
    sidecar.open(LEASES, { session, promptTokens: 1000, ...fields });
  const ask = async (session, fields = {}) => (await open(session, fields).done).json;
  const act = ({ lease }, action, body) => sidecar.post(`${LEASES}/${lease}/${action}`, body);
  const complete = (lease, fields = {}) =>
    act(lease, 'complete', { promptTokens: 1000, outputTokens: 50, toolCalls, ...fields });
  return { worker, clock, sidecar, open, ask, act, complete };
}

describe('a lease', () => {
  test('says where and when, and its completion feeds the estimate', async () => {
    const { worker, clock, sidecar, open, ask, complete } = await setUp();
    const first = await ask('a');
    expect(first).toMatchObject({ state: 'granted', worker: worker.url, expectedCachedTokens: 0 });
    const waiting = open('b');
    await until(() => sidecar.held() === 1);
    clock.advanceTo(4);
    expect((await complete(first)).json.returnChances).toHaveLength(4);
    const second = (await waiting.done).json;
    expect(second).toMatchObject({ state: 'granted', heldSeconds: 4 });
    await complete(second);
    expect(await ask('a', { promptTokens: 1200 })).toMatchObject({ expectedCachedTokens: 1050 });
    expect((await complete(first)).status).toBe(404);
  });

  test('shares the queue with proxied requests, and is kept apart by tenant', async () => {
    const { sidecar, ask } = await setUp();
    const { lease } = await ask('a');
    const proxied = sidecar.open(CHAT, bodyFor(CHAT), { 'x-session-id': 'a' });
    await until(() => sidecar.held() === 1);
    expect((await sidecar.call('DELETE', `${LEASES}/${lease}`).done).status).toBe(204);
    expect((await proxied.done).status).toBe(200);
    await ask('a', { tenant: 'other' });
    expect(sidecar.state().sessions).toBe(3);
  });

  test('lives while it is renewed, and expires when its caller vanishes', async () => {
    const { clock, sidecar, ask, act, complete } = await setUp();
    const granted = await ask('a', { ttlSeconds: 10 });
    const held = await ask('b', { ttlSeconds: 100, waitSeconds: 0 });
    await ask('c', { ttlSeconds: 5, waitSeconds: 0 });
    expect(held.state).toBe('held');
    expect((await complete(held)).status).toBe(409);
    clock.advanceTo(9);
    expect((await act(granted, 'renew', '')).json.state).toBe('granted');
    clock.advanceTo(18.9);
    expect(sidecar.state()).toMatchObject({ leases: 2, workers: [{ held: 1, inFlight: 1 }] });
    clock.advanceTo(19);
    expect((await act(held, 'renew', {})).json).toMatchObject({
      state: 'granted',
      heldSeconds: 19,
    });
    expect((await act(granted, 'renew', {})).status).toBe(404);
    clock.advanceTo(119);
    await sidecar.idle();
    expect(sidecar.requests().map(({ result }) => result)).toEqual(Array(3).fill('expired'));
  });

  test('does not expire during a wait, and goes with a caller that never learned of it', async () => {
    const { clock, sidecar, open, ask } = await setUp();
    await ask('a');
    const patient = open('b', { ttlSeconds: 1, waitSeconds: 20 });
    const leaving = open('c');
    await until(() => sidecar.held() === 2);
    leaving.hangUp();
    await until(() => sidecar.held() === 1);
    clock.advanceTo(20);
    expect((await patient.done).json).toMatchObject({ state: 'held', heldSeconds: 20 });
  });

  test('is refused past the limit, and by the field that is wrong', async () => {
    const { sidecar, open, ask, complete } = await setUp({ maxSessions: 1 });
    const errorOf = async (call) => (await call).json.error;
    expect((await errorOf(open('a', { promptTokens: -1 }).done)).message).toMatch(/^promptTokens/);
    expect((await errorOf(open('a', { worker: 'elsewhere' }).done)).message).toContain('worker');
    expect((await errorOf(sidecar.post(LEASES, '{'))).code).toBe(400);
    expect((await errorOf(complete(await ask('a'), { cachedTokens: 1001 }))).code).toBe(400);
    expect((await errorOf(open('b').done)).code).toBe(429);
  });
});

test('predictions follow what has been seen of a tool', async () => {
  const { clock, sidecar, ask, complete } = await setUp();
  const slow = [{ name: 'Slow' }];
  for (let i = 0; i < 40; i++) {
    await complete(await ask('a'), { toolCalls: i % 2 ? slow : toolCalls });
    clock.advanceTo(clock.now() + (i % 2 ? 100 : 1));
  }
  const predict = async (body) => (await sidecar.post(PREDICTIONS, body)).json;
  const soon = async (calls) =>
    (await predict({ toolCalls: calls, withinSeconds: [10] })).returnChances[0].chance;
  expect(await soon(toolCalls)).toBeGreaterThan(2 * (await soon(slow)));
  expect(await predict({ session: 'a' })).toMatchObject({ elapsedSeconds: 100 });
  expect((await predict({ session: 'unknown' })).error.code).toBe(404);
});

test('the OpenAPI document describes the answers that are given', async () => {
  const { sidecar, ask, complete } = await setUp();
  const { openapi, paths } = (await sidecar.get('/kvsim/v1/openapi.json')).json;
  const check = (operation, status, answer) =>
    z.fromJSONSchema(operation.responses[status].content['application/json'].schema).parse(answer);
  expect(openapi).toBe('3.1.0');
  const lease = await ask('a');
  check(paths[LEASES].post, 200, lease);
  check(paths[LEASES].post, 'default', await ask(''));
  check(paths[`${LEASES}/{id}/complete`].post, 200, (await complete(lease)).json);
  check(paths[STATE].get, 200, (await sidecar.get(STATE)).json);
  expect(() => check(paths[LEASES].post, 200, {})).toThrow();
});

describe('access to /kvsim/', () => {
  const statuses = (sidecar, headers = {}) =>
    Promise.all([
      sidecar.get(STATE, headers),
      sidecar.post(PREDICTIONS, { toolCalls }, headers),
      sidecar.post(CHAT, bodyFor(CHAT), headers),
      sidecar.get('/metrics', headers),
    ]).then((calls) => calls.map(({ status }) => status));

  test('needs the token if there is one', async () => {
    const { sidecar } = await setUp({ token: 'sesame' });
    expect(await statuses(sidecar)).toEqual([401, 401, 200, 200]);
    expect(await statuses(sidecar, { authorization: 'Bearer sesam' })).toEqual([
      401, 401, 200, 200,
    ]);
    expect(await statuses(sidecar, { authorization: 'Bearer sesame' })).toEqual([
      200, 200, 200, 200,
    ]);
  });

  test('is otherwise for loopback alone, and not through a proxy', async () => {
    const { sidecar } = await setUp();
    expect(sidecar.url).toMatch(/^http:\/\/127\.0\.0\.1:/);
    expect(await statuses(sidecar)).toEqual([200, 200, 200, 200]);
    expect(await statuses(sidecar, { 'x-forwarded-for': '192.0.2.1' })).toEqual([
      403, 403, 200, 200,
    ]);
    expect(await statuses(sidecar, { host: 'example.com' })).toEqual([403, 403, 200, 200]);
    expect(() => accessCheck(undefined, '0.0.0.0')({ host: 'localhost' })).toThrow('KVSIM_TOKEN');
  });
});
