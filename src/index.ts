export type { Distribution } from './base/distribution.js';
export { InputError } from './base/errors.js';
export * from './experiment/index.js';
export * from './hardware/index.js';
export * from './policy/index.js';
export * from './predict/index.js';
export * from './report/index.js';
export * from './sim/index.js';
export * from './trace/index.js';
