import { createRequire } from 'node:module';
import type * as Core from '@tensorflow/tfjs-core';
import { InputError, messageOf } from '../base/errors.js';

export const BACKENDS = ['auto', 'node', 'wasm'] as const;

export interface TensorFlow {
  readonly tf: typeof Core;
  readonly backend: 'node' | 'wasm';
}

/** `auto` takes the native library where it is installed and works, and WebAssembly elsewhere. */
export async function loadTensorFlow(wanted: (typeof BACKENDS)[number]): Promise<TensorFlow> {
  if (wanted === 'wasm') return loadWasm();
  try {
    return await loadNative();
  } catch (error) {
    if (wanted === 'auto') return loadWasm();
    const [cause] = messageOf(error).split('\n');
    throw new InputError(`@tensorflow/tfjs-node does not load (${cause}); try --backend wasm`);
  }
}

const require = createRequire(import.meta.url);

async function loadNative(): Promise<TensorFlow> {
  process.env.TF_CPP_MIN_LOG_LEVEL ??= '2';
  const tf: typeof Core = require('@tensorflow/tfjs-node');
  await tf.setBackend('tensorflow');
  // On some versions of Node the package loads, and fails only when it computes.
  tf.tidy(() => void tf.matMul([[1]], [[1]]).dataSync());
  return { tf, backend: 'node' };
}

async function loadWasm(): Promise<TensorFlow> {
  const tf: typeof Core = require('@tensorflow/tfjs-core');
  // The core has no gradients of its own: the layers package registers them.
  require('@tensorflow/tfjs-layers');
  require('@tensorflow/tfjs-backend-wasm');
  if (!(await tf.setBackend('wasm'))) throw new Error("TensorFlow's WASM back end did not start");
  return { tf, backend: 'wasm' };
}
