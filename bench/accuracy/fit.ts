/**
 * Fits a roofline to every kernel of every GPU, prints how well each fits, and with --write renews
 * src/hardware/fitted.ts. Usage: npx tsx bench/accuracy/fit.ts [measurements folder] [--write]
 */
import { fileURLToPath } from 'node:url';
import { writeAtomically } from '../../src/base/files.js';
import { formatTable } from '../../src/base/table.js';
import { formatCount, formatPercent } from '../../src/base/text.js';
import { minimize, soften } from '../../src/experiment/calibration/least-squares.js';
import { dataSheetKernel } from '../../src/hardware/data-sheet.js';
import { type Gpu, gpus } from '../../src/hardware/gpus.js';
import { type KernelName, kernelSeconds, type Roofline } from '../../src/hardware/kernels.js';
import { kernelSamples, type Sample } from './kernel-samples.js';
import { layerSamples } from './layer-samples.js';
import { AICONFIGURATOR_GPUS, groupBy, measurementsFolder, percentile } from './measurements.js';

const OUTPUT = fileURLToPath(new URL('../../src/hardware/fitted.ts', import.meta.url));

/** The pull towards the data sheet: enough to settle only a rate that the samples never reach. */
const PRIOR_WEIGHT = 0.02;

interface Fit {
  readonly kernel: KernelName;
  readonly roofline: Roofline;
  readonly samples: readonly Sample[];
}

/** Where there are both, timings of a real model's layers are preferred to those of bare kernels. */
function samplesOf(measurements: string, gpu: Gpu): Map<KernelName, Sample[]> {
  const system = [...AICONFIGURATOR_GPUS].find(([, name]) => name === gpu.name)?.[0];
  const byKernel = (samples: Sample[]): Map<KernelName, Sample[]> =>
    groupBy(
      samples.filter((sample) => !ranFromCache(gpu, sample)),
      ({ kernel }) => kernel,
    );
  return new Map([
    ...byKernel(system ? kernelSamples(measurements, system) : []),
    ...byKernel(layerSamples(measurements, gpu.name)),
  ]);
}

/** A timing loop can keep its weights or KV in the L2 cache. A step of a whole model cannot. */
function ranFromCache(gpu: Gpu, { kernel, work, seconds }: Sample): boolean {
  return /^(matmul|decode)/.test(kernel) && work.bytes / seconds > gpu.memoryGbPerS * 1e9;
}

function fitKernel(gpu: Gpu, kernel: KernelName, samples: readonly Sample[]): Fit {
  const prior = dataSheetKernel(gpu, kernel);
  // Prefill's two terms go to different coefficients of a step, so they must simply add up.
  const isSum = prior[3] === 1;
  // Only activations, which the kernel before has just written, may come faster than from memory.
  const fastest = kernel === 'elementwise' ? Number.POSITIVE_INFINITY : gpu.memoryGbPerS;
  const roofline = ([launch, bandwidth, arithmetic, sharpness]: readonly number[]): Roofline => [
    prior[0] * Math.exp(launch),
    Math.min(fastest, prior[1] * Math.exp(bandwidth)),
    prior[2] * Math.exp(arithmetic),
    isSum ? 1 : Math.min(8, Math.max(1, prior[3] * Math.exp(sharpness))),
  ];
  const residuals = (logs: readonly number[]): number[] => {
    const trial = roofline(logs);
    const errors = samples.map(({ work, seconds }) =>
      soften(Math.log(kernelSeconds(trial, work) / seconds), 0.1),
    );
    return [...errors, ...logs.map((log) => log * PRIOR_WEIGHT * Math.sqrt(samples.length / 100))];
  };
  const best = minimize(residuals, [0, 0, 0, 0], { step: 1e-4, iterations: 40, tolerance: 1e-4 });
  const [a, b, c, d] = roofline(best).map((value) => Number(value.toPrecision(4)));
  return { kernel, roofline: [a, b, c, d], samples };
}

function errors(roofline: Roofline, samples: readonly Sample[]): number[] {
  return samples.map(({ work, seconds }) => Math.abs(kernelSeconds(roofline, work) / seconds - 1));
}

function source(fits: Map<Gpu, Fit[]>): string {
  const entries = [...fits].map(([{ name }, kernels]) => {
    const lines = kernels.map(
      ({ kernel, roofline }) => `    '${kernel}': [${roofline.join(', ')}],`,
    );
    return `  ['${name}', {\n${lines.join('\n')}\n  }],`;
  });
  return `// Written by bench/accuracy/fit.ts, from timings that NVIDIA (AIConfigurator) and KAIST's CASYS Lab
// (LLMServingSim) published. Each row is a launch time in µs, GB/s, TFLOP/s and a sharpness.
import type { Kernels } from './kernels.js';

// biome-ignore format: generated
export const FITTED_KERNELS: ReadonlyMap<string, Kernels> = new Map<string, Kernels>([
${entries.join('\n')}
]);
`;
}

const measurements = measurementsFolder();
const fits = new Map(
  gpus.map((gpu) => [
    gpu,
    [...samplesOf(measurements, gpu)].map(([kernel, samples]) => fitKernel(gpu, kernel, samples)),
  ]),
);
const rows = [...fits].flatMap(([gpu, kernels]) =>
  kernels.map(({ kernel, roofline, samples }) => [
    gpu.name,
    kernel,
    formatCount(samples.length),
    ...roofline.map(String),
    ...[0.5, 0.9].map((p) => formatPercent(percentile(errors(roofline, samples), p))),
    formatPercent(percentile(errors(dataSheetKernel(gpu, kernel), samples), 0.5)),
  ]),
);
const headings = ['GPU', 'kernel', 'rows', 'launch\nµs', 'GB/s', 'TFLOP/s', 'p'];
console.log(formatTable([...headings, 'error\np50', 'error\np90', 'data sheet\np50'], rows, 2));
if (process.argv.includes('--write')) await writeAtomically(OUTPUT, source(fits));
