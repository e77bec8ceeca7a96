/**
 * A worker that costs next to nothing, so that the sidecar's cost shows. It answers at once, or with
 * the header `x-events` streams that many events, one every 100 ms.
 */
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';

const data = (value: object): string => `data: ${JSON.stringify(value)}\n\n`;
const delta = (fields: object): string => data({ choices: [{ index: 0, ...fields }] });

const TOKEN = delta({ delta: { content: 'a' } });
const call = { index: 0, function: { name: 'Bash', arguments: '{"command":"npm test"}' } };
const CALL = delta({ delta: { tool_calls: [call] }, finish_reason: 'tool_calls' });
/** So large that no request has to wait. */
const METRICS = 'vllm:cache_config_info{block_size="16",num_gpu_blocks="100000000"} 1.0\n';

createServer((request, response) => {
  request.resume().on('end', async () => {
    if (request.method === 'GET') {
      response.end(METRICS);
      return;
    }
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    for (let left = Number(request.headers['x-events'] ?? 0); left > 0; left--) {
      response.write(TOKEN);
      await sleep(100);
    }
    const prompt_tokens = Number(request.headers['content-length']) >> 2;
    const usage = data({ choices: [], usage: { prompt_tokens, completion_tokens: 2 } });
    response.end(`${TOKEN}${CALL}${usage}data: [DONE]\n\n`);
  });
}).listen({ port: Number(process.argv[2]), host: '127.0.0.1', backlog: 4096 });
