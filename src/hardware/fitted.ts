import type { Kernels } from './kernels.js';

export const FITTED_KERNELS: ReadonlyMap<string, Kernels> = new Map();
