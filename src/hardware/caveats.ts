import { formatCount, plural } from '../base/text.js';
import { doesNotFit } from './placement.js';
import { blocksThatFit, memoryBudget, type Placement } from './sizing.js';

/** Where vLLM would not run as asked. */
export function sizeCaveats(
  placement: Placement,
  gpuBlocks: number,
  maxModelLen: number,
): string[] {
  const { model, gpu, blockSize, maxNumSeqs, maxNumBatchedTokens } = placement;
  const kvTokens = (gpuBlocks - 1) * blockSize;
  const fitting = blocksThatFit(placement);
  const caveats: string[] = [];
  if (maxModelLen > model.maxLength) {
    caveats.push(
      `--max-model-len ${maxModelLen} is hypothetical: ${model.name} takes ` +
        `${formatCount(model.maxLength)} tokens`,
    );
  }
  if (kvTokens < maxModelLen) {
    caveats.push(
      `the pool holds ${formatCount(kvTokens)} tokens, so a request of ${formatCount(maxModelLen)} ` +
        `cannot fit and vLLM would refuse to start; --max-model-len ${kvTokens} or ` +
        `--gpu-blocks ${Math.ceil(maxModelLen / blockSize) + 1} would do`,
    );
  }
  if (fitting < 2) caveats.push(`this deployment is hypothetical, since ${doesNotFit(placement)}`);
  else if (gpuBlocks > blocksThatFit({ ...placement, gpuMemoryUtilization: 1 })) {
    caveats.push(
      `--gpu-blocks ${gpuBlocks} is hypothetical: ${gpu.name} has room for about ${formatCount(fitting)}`,
    );
  }
  if (maxNumSeqs > maxNumBatchedTokens) {
    caveats.push('vLLM would refuse a --max-num-seqs above --max-num-batched-tokens');
  }
  return caveats;
}

/** Where the engine, whose one pool holds whole sequences, only approximates the model. */
export function modelCaveats(placement: Placement): string[] {
  const { name, sliding, recurrent, latent, caveats: assumed } = placement.model;
  const sequences = plural(memoryBudget(placement).statefulSequences, 'sequence');
  const caveats = [...assumed];
  if (sliding) {
    caveats.push(
      `${name} has ${sliding.layers} sliding-window layers, which are approximated: memory for the ` +
        `windows of ${sequences} is set aside, and only full-attention blocks are simulated. vLLM ` +
        'also caches blocks that have left the window, so it may hit less',
    );
  }
  if (recurrent) {
    caveats.push(
      `${name} has ${recurrent.layers} linear-attention layers, which are approximated: memory for ` +
        `the states of ${sequences} is set aside, and only full-attention blocks are simulated. ` +
        'vLLM resumes only from a saved state, in larger blocks, so it may hit less',
    );
  }
  if (latent) {
    const sparse = latent.indexBytes > 0 ? ', as if it were not sparse' : '';
    caveats.push(
      `${name} has latent attention, which is timed from grouped-query kernels${sparse}`,
    );
  }
  if (placement.tp > 8) caveats.push('more than 8 GPUs are timed as if they were in one machine');
  return caveats;
}
