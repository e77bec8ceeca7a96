export type {
  DispatchPolicy,
  EngineView,
  EvictionPolicy,
  Gap,
  Gate,
  IdleContext,
  OrderPolicy,
  Policy,
  PolicyContext,
  Replica,
  Request,
  Resident,
  RunsOn,
  Session,
  WaitingRequest,
} from './contract.js';
export { definePolicy, type PolicyDefinition } from './define.js';
export { describePolicy, listAxes, listPolicies, type PolicyDescription } from './describe.js';
export { resolvePolicy } from './resolve.js';
export type { PolicyDefaults } from './settings.js';
