import { readFileSync } from 'node:fs';
import type { EngineListener } from './contract.js';

/** An address in the WASM's memory; 0 for none. */
export type Pointer = number;

/** The exports of `native/index.ts`. */
interface NativeExports {
  reset(): void;
  createReplica(...settings: (number | boolean)[]): Pointer;
  addCostPoint(replica: Pointer, tokens: number, ps: number): void;
  setCostTerms(replica: Pointer, ...ps: number[]): void;
  findBranch(replica: Pointer, id: number, copy: number): Pointer;
  addBranch(replica: Pointer, id: number, copy: number, parent: Pointer, start: number): Pointer;
  submit(
    replica: Pointer,
    id: number,
    leaf: Pointer,
    prompt: number,
    output: number,
    key: number,
  ): void;
  abort(replica: Pointer, id: number): number;
  begin(replica: Pointer, now: number): number;
  interrupt(replica: Pointer, time: number): number;
  end(replica: Pointer): void;
  setOrderKey(replica: Pointer, id: number, key: number): void;
  setEvictionKey(replica: Pointer, claim: number, key: number, pinned: number): void;
  cachedTokens(replica: Pointer, id: number): number;
  scheduledTokens(replica: Pointer, id: number): number;
  claimBlocks(replica: Pointer, claim: number): number;
  freeBlocks(replica: Pointer): number;
  emptyBlocks(replica: Pointer): number;
  evictedBlocks(replica: Pointer): number;
  preemptions(replica: Pointer): number;
  hostStoredBlocks(replica: Pointer): number;
  hostLoadedBlocks(replica: Pointer): number;
  busyTime(replica: Pointer): number;
  prefillTime(replica: Pointer): number;
}

let listener: EngineListener;

/** Sends the events of the calls that follow to `next`. */
export function listen(next: EngineListener): void {
  listener = next;
}

const events: EngineListener = {
  onAdmit: (request, gpuHit, hostHit) => listener.onAdmit(request, gpuHit, hostHit),
  onFirstToken: (request) => listener.onFirstToken(request),
  onPreempt: (request, claim, tokens) => listener.onPreempt(request, claim, tokens),
  onFinish: (request, claim) => listener.onFinish(request, claim),
  onEvict: (claim, blocks) => listener.onEvict(claim, blocks),
  onClaimEnd: (claim) => listener.onClaimEnd(claim),
};

function outOfMemory(): never {
  throw new Error('the engine ran out of memory');
}

// The same path serves from src and from dist.
const binary = readFileSync(new URL('../../dist/engine.wasm', import.meta.url));

/** One instance holds all of a thread's replicas, so that V8 can inline every call into it. */
export const native = new WebAssembly.Instance(new WebAssembly.Module(binary), {
  events: { ...events },
  env: { abort: outOfMemory },
}).exports as unknown as NativeExports;
