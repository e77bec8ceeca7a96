import { z } from 'zod';
import { choice, flagGroup, numberBetween, wholeNumber } from '../base/settings.js';
import { deploymentSettings } from '../hardware/settings.js';
import { maxHoldSetting, policyDefaults, policySetting } from '../policy/settings.js';
import { serverUrl } from './server-url.js';

const aboutSidecar = flagGroup('Sidecar');
const aboutLimits = flagGroup('Limits');
const aboutDeployment = flagGroup('Deployment');

const text = z.string({ error: 'must be text' }).min(1, { error: 'must not be empty' });

export const serveSettings = z.object({
  worker: z
    .array(serverUrl)
    .min(1, { error: 'must name at least one server' })
    .max(1024, { error: 'must name at most 1,024 servers' })
    .meta(aboutSidecar('a vLLM server; repeat it for each', 'url')),
  host: text.default('127.0.0.1').meta(aboutSidecar('the address to listen on', 'address')),
  port: wholeNumber(0, 65_535)
    .default(8080)
    .meta(aboutSidecar('the port to listen on; 0 for any that is free')),
  record: text
    .optional()
    .meta(aboutSidecar('append the traffic to this trace, with no prompt text', 'file')),
  shadow: z
    .boolean({ error: 'must be true or false' })
    .default(false)
    .meta(aboutSidecar('decide and report, but hold nothing')),
  tokenFile: text
    .optional()
    .meta(aboutSidecar('holds the token for /kvsim/ (default: $KVSIM_TOKEN)', 'file')),
  logLevel: choice(['debug', 'info', 'warn', 'error', 'silent'])
    .default('info')
    .meta(aboutSidecar('what to log, as JSON lines on standard error', 'level')),
  policy: policySetting.default('keepwarm'),
  ...policyDefaults.shape,
  maxHold: maxHoldSetting,
  maxBodyMb: numberBetween(0.001, 1024)
    .default(64)
    .meta(aboutLimits('the largest request body', 'MiB')),
  maxHeldMb: numberBetween(0.001, 2 ** 20)
    .default(1024)
    .meta(aboutLimits('all request bodies in memory together', 'MiB')),
  maxQueue: wholeNumber(0, 100_000).default(4096).meta(aboutLimits('requests held at once')),
  maxSessions: wholeNumber(1, 10_000_000)
    .default(20_000)
    .meta(aboutLimits('sessions tracked; the one idle longest is forgotten')),
  workerTimeout: numberBetween(0.01, 86_400)
    .default(1800)
    .meta(aboutLimits('the longest that a worker may be silent on a request', 'seconds')),
  clientTimeout: numberBetween(0.01, 86_400)
    .default(60)
    .meta(aboutLimits('the longest that a client may stall, sending or reading', 'seconds')),
  drainTimeout: numberBetween(0, 86_400)
    .default(120)
    .meta(aboutLimits('how long open requests may go on after SIGTERM', 'seconds')),
  probeInterval: numberBetween(0.01, 3600)
    .default(1)
    .meta(aboutLimits("between looks at a worker's health and metrics", 'seconds')),
  ...deploymentSettings.omit({ replicas: true }).shape,
  gpuBlocks: deploymentSettings.shape.gpuBlocks.meta(
    aboutDeployment("KV blocks of a worker, the null block included (default: its metrics')"),
  ),
});

export type ServeSettings = z.output<typeof serveSettings>;
