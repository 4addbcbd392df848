"""A small PyTorch decoder with random weights: a prefill, then a few tokens one at a time.

gemmprof nsys -- python decoder.py
"""

import tempfile

import torch
from torch import distributed
from torch.nn import functional

WIDTH, HEADS, LAYERS, PROMPT, NEW_TOKENS = 2048, 16, 4, 1024, 8


def weight(rows, columns):
    return torch.randn(rows, columns, device="cuda", dtype=torch.float16) * rows**-0.5


def layer(x, weights, cache):
    attend, project, up, down = weights
    mixed = functional.rms_norm(x, (WIDTH,)) @ attend
    query, *new = mixed.view(1, len(x), 3, HEADS, -1).permute(2, 0, 3, 1, 4)
    cache[:] = [torch.cat(pair, dim=2) for pair in zip(cache, new, strict=True)] if cache else new
    seen = functional.scaled_dot_product_attention(query, *cache, is_causal=len(x) > 1)
    x = x + seen.transpose(1, 2).reshape(-1, WIDTH) @ project
    update = functional.gelu(functional.rms_norm(x, (WIDTH,)) @ up) @ down
    distributed.all_reduce(update, distributed.ReduceOp.AVG)  # as tensor parallelism would
    return x + update


def main():
    shapes = ((WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH))
    layers = [([weight(*shape) for shape in shapes], []) for _ in range(LAYERS)]
    x = weight(PROMPT, WIDTH)
    for _ in range(1 + NEW_TOKENS):
        for weights, cache in layers:
            x = layer(x, weights, cache)
        x = x[-1:]
    torch.cuda.synchronize()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        distributed.init_process_group("nccl", f"file://{folder}/store", rank=0, world_size=1)
        main()
        distributed.destroy_process_group()
