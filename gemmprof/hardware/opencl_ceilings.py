"""Measure an OpenCL device's roofs: multiply-add rate and global memory bandwidth."""

from typing import Any

import numpy as np

from ..backends.opencl import OpenCl, describe, devices
from ..core.errors import UnavailableError
from ..core.machine import Ceilings, Gpu

CHAINS, ROUNDS, GROUP = 12, 512, 64
# CPUs are fastest with wide vectors and GPUs with none, so each width is tried.
WIDTHS = (1, 4, 8, 16)
MULTIPLY_ADD = f"""
__kernel void run(__global VECTOR* out) {{
    VECTOR x = out[0], sums[{CHAINS}];
    #pragma unroll
    for (int i = 0; i < {CHAINS}; i++) sums[i] = (VECTOR)((int)get_global_id(0) + i);
    for (int round = 0; round < {ROUNDS}; round++) {{
        #pragma unroll
        for (int i = 0; i < 8 * {CHAINS}; i++) sums[i % {CHAINS}] = sums[i % {CHAINS}] * x + x;
    }}
    #pragma unroll
    for (int i = 0; i < {CHAINS}; i++) x += sums[i];
    out[1 + get_local_id(0)] = x;
}}
"""
UPDATE = "__kernel void run(__global VECTOR* data) { data[get_global_id(0)] += 1; }"
DRAM_BYTES = 512 << 20


def measure(dtype: str, gpu: Gpu) -> Ceilings:
    names = [(found.name, found.platform) for found in map(describe, devices())]
    if (gpu.name, gpu.platform) not in names:
        raise UnavailableError(f"{gpu.name} is not among this machine's OpenCL devices.")
    backend, number = OpenCl(names.index((gpu.name, gpu.platform))), np.dtype(dtype)

    def best_s(source: str, width: int, items: int, array: Any) -> float:
        vector = ("double" if number.itemsize == 8 else "float") + str(width) * (width > 1)
        launch = backend.build(f"#define VECTOR {vector}\n{source}", "run")
        shape = (items // GROUP,), (GROUP,)
        return min(backend.time(lambda: launch(*shape, (array,)), 1) for _ in range(6))

    count = min(DRAM_BYTES, backend.free_bytes() // 8) // number.itemsize // 1024 * 1024
    data, items = backend.allocate(count, number), (gpu.multiprocessors or 1) * 32 * GROUP
    backend.fill(data, 0)
    work = 2 * 8 * CHAINS * ROUNDS * items
    peak = max(work * width / best_s(MULTIPLY_ADD, width, items, data) for width in WIDTHS)
    moved = max(2 * data.nbytes / best_s(UPDATE, width, count // width, data) for width in WIDTHS)
    return Ceilings(
        device=f"{gpu.name} (OpenCL)",
        dtype=dtype,
        threads=None,
        compute_gflops=peak / 1e9,
        bandwidth_gbs={"DRAM": moved / 1e9},
    )
