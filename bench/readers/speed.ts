/**
 * CPU time and peak memory of reading one trace.
 *
 *   npx tsx bench/readers/speed.ts FILE_OR_FOLDER...
 */
import { formatCount } from '../../src/base/text.js';
import { readTrace } from '../../src/trace/read.js';

const before = process.cpuUsage();
const { requests, formats } = await readTrace(process.argv.slice(2));
const { user, system } = process.cpuUsage(before);
const seconds = ((user + system) / 1e6).toFixed(1);
const megabytes = formatCount((process.resourceUsage().maxRSS * 1024) / 1e6);
console.log(
  `${formats.join(', ')}: ${formatCount(requests.count)} requests in ${seconds} CPU-seconds, peak memory ${megabytes} MB`,
);
