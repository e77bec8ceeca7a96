export type { Deployment } from './deployment.js';
export { type Gpu, gpus } from './gpus.js';
export { type CatalogueModel, models } from './models.js';
export { type ContextSizing, type Sizing, sizeDeployment } from './size.js';
export type { StepCost } from './step-cost.js';
