import { readCalibration } from './calibration-file.js';
import { dataSheetKernel } from './data-sheet.js';
import type { Deployment } from './deployment.js';
import { FITTED_KERNELS } from './fitted.js';
import { gpus } from './gpus.js';
import type { KernelName } from './kernels.js';
import type { Placement } from './sizing.js';
import { modelStepCost, type Overhead } from './step-model.js';

/** A deployment's step time, where it comes from, and what is doubtful about it. */
export type Timing = Pick<Deployment, 'stepCost' | 'stepCostSource' | 'caveats'>;

/** Fitted to AIConfigurator's benchmarks by `npm run validate`, and rounded. */
export const OVERHEAD: Overhead = { stepUs: 600, requestUs: 12 };

/** Measured on two GPUs only, and too small a part of most runs to warn of on all the others. */
const MINOR_KERNELS: readonly KernelName[] = ['elementwise', 'mixed bf16'];

/** From the GPU's fitted kernels, and from its data sheet for those that were not measured. */
export function catalogueTiming(placement: Placement, overhead = OVERHEAD): Timing {
  const { gpu } = placement;
  const fitted = gpus.some((known) => known === gpu) ? FITTED_KERNELS.get(gpu.name) : undefined;
  const unmeasured = new Set<KernelName>();
  const stepCost = modelStepCost(
    placement,
    (name) => {
      const kernel = fitted?.[name];
      if (!kernel && !MINOR_KERNELS.includes(name)) unmeasured.add(name);
      return kernel ?? dataSheetKernel(gpu, name);
    },
    overhead,
  );
  if (!fitted) return { stepCost, stepCostSource: 'data sheet', caveats: [] };
  const names = [...unmeasured].join(', ');
  const caveat = `these kernels were not measured on ${gpu.name} and come from its data sheet: ${names}`;
  return { stepCost, stepCostSource: 'fitted', caveats: names ? [caveat] : [] };
}

/** What, beside the model and the GPUs, must be the same for a calibration to hold. */
export function numberTypes({ model: { weights, experts }, kvType }: Placement): string {
  const own = experts && weights.experts.type !== weights.dense.type;
  return `${weights.dense.type} weights, ${own ? `${weights.experts.type} experts, ` : ''}${kvType} KV`;
}

export function calibratedTiming(placement: Placement, path: string): Timing {
  const { stepCost, undetermined, ...fittedTo } = readCalibration(path);
  const { model, gpu, tp } = placement;
  const [theirs, ours] = [
    fittedTo,
    { model: model.name, gpu: gpu.name, tp, types: numberTypes(placement) },
  ].map((on) => `${on.model} on ${on.tp} × ${on.gpu} (${on.types})`);
  const caveats: string[] = [];
  if (theirs !== ours) caveats.push(`${path} was fitted to ${theirs}, but is used for ${ours}`);
  if (undetermined.length > 0) {
    caveats.push(`the timings behind ${path} did not determine: ${undetermined.join(', ')}`);
  }
  return { stepCost, stepCostSource: 'calibrated', caveats };
}
