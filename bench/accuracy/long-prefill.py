"""Times one layer's attention for a prefill chunk on top of a long cached prefix.

Needs PyTorch and a Hopper GPU. The kernel is cuDNN's, on contiguous KV: not vLLM's own, which is
FlashAttention 3 on paged KV. It prints picoseconds per pair of tokens over all of the default model's
layers, to compare with `stepCost.attentionPairPs` in `kvsim size --json`.
"""

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as attend

LAYERS, HEADS, KV_HEADS, DIM = 48, 32, 4, 128
CHUNKS = (128, 512, 2048, 8192)
PREFIXES = (8192, 32768, 131072, 253952)


def tokens(heads, count):
    return torch.randn(1, heads, count, DIM, device="cuda", dtype=torch.bfloat16)


def milliseconds(call, repeats):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(repeats):
        call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / repeats


def pair_ps(chunk, prefix):
    """Every token of the chunk attends to all of the prefix, so there is no mask."""
    query, key, value = tokens(HEADS, chunk), tokens(KV_HEADS, prefix), tokens(KV_HEADS, prefix)

    def call():
        attend(query, key, value, enable_gqa=True)

    call()
    # A second of work, so that the GPU reaches the clock that it holds under load.
    repeats = max(3, round(1000 / milliseconds(call, 3)))
    return milliseconds(call, repeats) * 1e9 * LAYERS / (chunk * prefix)


print(torch.cuda.get_device_name(), "PyTorch", torch.__version__, "cuDNN", torch.backends.cudnn.version())
print("chunk \\ prefix", *(f"{prefix:>8}" for prefix in PREFIXES))
with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
    for chunk in CHUNKS:
        print(f"{chunk:>14}", *(f"{pair_ps(chunk, prefix):8.0f}" for prefix in PREFIXES))
