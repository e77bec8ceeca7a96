/**
 * A worker that costs next to nothing, so that the sidecar's cost shows. It answers at once, or with
 * the header `x-stream` sends an event every 100 ms until somebody gets `/stop`.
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

let isStopped = false;

createServer((request, response) => {
  request.resume().on('end', async () => {
    if (request.method === 'GET') {
      isStopped ||= request.url === '/stop';
      response.end(METRICS);
      return;
    }
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    let events = 1;
    for (; request.headers['x-stream'] && !isStopped; events++) {
      response.write(TOKEN);
      await sleep(100);
    }
    const prompt_tokens = Number(request.headers['content-length']) >> 2;
    const usage = data({ choices: [], usage: { prompt_tokens, completion_tokens: events } });
    response.end(`${TOKEN}${CALL}${usage}: ${events} tokens\n\ndata: [DONE]\n\n`);
  });
}).listen({ port: Number(process.argv[2]), host: '127.0.0.1', backlog: 4096 });
