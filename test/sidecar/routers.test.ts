import { describe, expect, test } from 'vitest';
import { CHAT, holdAll, sidecarFor, until } from './support/harness.js';
import { bodyFor } from './support/replies.js';
import { fakeWorker } from './support/worker.js';

async function holdingThree(workers) {
  for (const worker of workers) worker.values = { 'vllm:num_requests_waiting': '2.0' };
  const sidecar = await sidecarFor(workers, { policy: holdAll });
  for (const text of ['a', 'b', 'c']) sidecar.open(CHAT, bodyFor(CHAT, text));
  await until(() => sidecar.held() === 3);
  return sidecar;
}

const linesOf = (text) => text.split('\n').filter((line) => line && !line.includes('kvsim_'));

describe('what a router asks of a worker', () => {
  test('/health answers while requests are held', async () => {
    const sidecar = await holdingThree([await fakeWorker()]);
    expect(await sidecar.get('/health')).toMatchObject({ status: 200, text: '' });
  });

  test("/metrics is the worker's, with held requests added to the waiting ones", async () => {
    const worker = await fakeWorker();
    const sidecar = await holdingThree([worker]);
    const own = await (await fetch(`${worker.url}/metrics`)).text();
    const { text, headers } = await sidecar.get('/metrics', { authorization: 'Bearer router' });
    const waiting = 'vllm:num_requests_waiting{engine="0",model_name="tiny"}';
    expect(linesOf(text)).toEqual(linesOf(own.replace(`${waiting} 2.0`, `${waiting} 5.0`)));
    expect(text).toContain(`kvsim_held_requests{worker="${worker.url}"} 3\n`);
    expect(headers['content-type']).toMatch(/^text\/plain; version=0\.0\.4/);
  });

  test('/metrics of several workers declares each family once, and labels each worker', async () => {
    const workers = [await fakeWorker(), await fakeWorker()];
    const lines = (await (await holdingThree(workers)).get('/metrics')).text.split('\n');
    const series = lines.filter(Boolean).map((line) => line.replace(/ \S+$/, ''));
    expect(new Set(series).size).toBe(series.length);
    const waiting = lines.filter((line) => line.startsWith('vllm:num_requests_waiting{worker='));
    expect(waiting.reduce((sum, line) => sum + Number(line.split(' ')[1]), 0)).toBe(7);
  });

  test.each([
    ['GET', '/v1/models'],
    ['GET', '/version'],
    ['GET', '/is_sleeping'],
    ['POST', '/tokenize'],
    ['POST', '/v1/messages/count_tokens?beta=true'],
    ['POST', '/v1/chat/completions/render'],
    ['POST', '/inference/v1/generate'],
    ['POST', '/v1/embeddings'],
    ['POST', '/v1/responses/resp_1/cancel'],
    ['OPTIONS', CHAT],
  ])('%s %s passes through while requests are held', async (method, url) => {
    const worker = await fakeWorker();
    const sidecar = await holdingThree([worker]);
    const text = method === 'POST' ? '{ "any": "bytes" }' : undefined;
    const headers = { authorization: 'Bearer k', 'x-data-parallel-rank': '0' };
    expect((await sidecar.call(method, url, text, headers).done).json.data[0].id).toBe('tiny');
    expect(worker.others).toMatchObject([{ method, url, headers, text: text ?? '' }]);
  });

  test("vllm-router's optional calls are not found, as on vLLM itself", async () => {
    const sidecar = await sidecarFor(await fakeWorker());
    for (const path of ['/get_load', '/health_generate', '/get_server_info', '/get_model_info']) {
      expect((await sidecar.get(path)).status).toBe(404);
    }
  });
});

test("vLLM's administrative routes are not exposed, however they are spelled", async () => {
  const worker = await fakeWorker();
  const sidecar = await sidecarFor(worker);
  const paths = [
    ...['/reset_prefix_cache', '/sleep', '/wake_up', '/collective_rpc', '/server_info'],
    ...['/start_profile', '/scale_elastic_ep', '/v1/load_lora_adapter', '/invocations'],
    ...['/v1/models/../../sleep', '/v1/responses/..%2f..%2fserver_info', '/v1/responses/..'],
    ...['/v1/responses/%2e%2e/cancel', '//sleep', '/%'],
  ];
  for (const path of paths) {
    for (const method of ['GET', 'POST']) {
      expect([400, 404]).toContain((await sidecar.call(method, path).done).json.error.code);
    }
  }
  expect(worker.others).toEqual([]);
});

test('no request chooses the upstream address, and no redirect is followed', async () => {
  const [worker, other] = [await fakeWorker(), await fakeWorker()];
  const sidecar = await sidecarFor(worker);
  const { host } = new URL(other.url);
  const headers = { host, 'x-forwarded-host': host, 'x-kvsim-worker': other.url };
  worker.onArrival = ({ response }) =>
    response.writeHead(307, { location: other.url + CHAT }).end();
  for (const path of [CHAT, other.url + CHAT]) {
    expect((await sidecar.post(path, bodyFor(CHAT), headers)).status).toBe(307);
  }
  expect(worker.arrivals.map(({ headers }) => `http://${headers.host}`)).toEqual([
    worker.url,
    worker.url,
  ]);
  expect([...other.arrivals, ...other.others]).toEqual([]);
});

test("capacity comes from a flag, else from the worker's metrics, else from sizing", async () => {
  const worker = await fakeWorker(65);
  const capacity = async (options = {}) => (await sidecarFor(worker, options)).state().workers[0];
  expect(await capacity()).toMatchObject({ capacityTokens: 1024, capacitySource: 'metrics' });
  expect(await capacity({ gpuBlocks: 11 })).toMatchObject({
    capacityTokens: 160,
    capacitySource: 'flag',
  });
  worker.hasMetrics = false;
  expect(await capacity()).toMatchObject({ healthy: true, capacitySource: 'sizing' });
});
