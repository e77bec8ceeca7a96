import type { Gpu } from './gpus.js';
import { allReduceGbPerS, type KernelName, type Roofline } from './kernels.js';

/** Launch time in µs, the shares of peak bandwidth and arithmetic that are reached, sharpness. */
const TYPICAL: Record<string, Roofline> = {
  matmul: [3, 0.88, 0.7, 2],
  experts: [15, 0.85, 0.45, 1.5],
  decode: [12, 0.9, 0.5, 2],
  mixed: [12, 0.9, 0.55, 4],
  prefill: [12, 0.3, 0.6, 1],
  elementwise: [2, 0.9, 1, 1],
  'all-reduce': [6, 0.6, 1, 1],
};

/** A kernel that was never measured on this GPU: its peak rates, at what measured GPUs reach. */
export function dataSheetKernel(gpu: Gpu, name: KernelName): Roofline {
  const [kind, variant] = name.split(' ');
  const [launchUs, bandwidthShare, arithmeticShare, sharpness] = TYPICAL[kind];
  const gbPerS =
    kind === 'all-reduce' ? allReduceGbPerS(gpu.linkGbPerS, Number(variant)) : gpu.memoryGbPerS;
  const tflops =
    kind === 'matmul' || kind === 'experts' ? peakTflops(gpu, variant) : gpu.bf16Tflops;
  return [launchUs, gbPerS * bandwidthShare, tflops * arithmeticShare, sharpness];
}

function peakTflops({ bf16Tflops, fp8Tflops, fp4Tflops }: Gpu, weightType: string): number {
  if (weightType === 'fp8' || weightType === 'int8') return fp8Tflops ?? bf16Tflops;
  return weightType === 'nvfp4' ? (fp4Tflops ?? bf16Tflops) : bf16Tflops;
}
