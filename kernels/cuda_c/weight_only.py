"""Quantised weights for several rows: decode each weight once, and give it to a tensor core.

`gemv_int4` spends a multiply-add on each weight and row, so a few rows already take longer than the
weights take to arrive. A tensor core multiplies a decoded weight by eight rows in one step. The
weights are stored as for the GEMVs. The kernel is in weight_only.cu.
"""

from pathlib import Path
from typing import Any

import numpy as np

from gemmprof import InputError, Param, Problem, kernel
from gemmprof.toolbox import Params, compile_source, current_gpu

from ..grid import blocks

SOURCE = Path(__file__).with_name("weight_only.cu").read_text("utf-8")
GROUP = 128  # weights that share a scale
MOST_BANDS = 4  # of 8 rows of A, in one block; each further 32 rows read the weights again
SPACE = {
    "columns": Param(space=(16, 32, 64)),
    "warps": Param(space=(4, 8, 16)),
    "stages": Param(space=(2, 3, 4)),
}


def strip(problem: Problem) -> Params:
    """Each strip of columns reads all of A, so more rows want wider ones, if enough are left."""
    gpu, widths = current_gpu(), (64, 32) if problem.M > 16 else (32,)
    columns = next((n for n in widths if blocks(problem.N, n) >= 0.9 * gpu.processors), 16)
    fits = shared_bytes(problem.format.weight_bits, columns, 8, 3) <= gpu.shared_bytes
    return {"columns": columns, "warps": 8 if fits else 4, "stages": 3}


def shared_bytes(bits: int, columns: int, warps: int, stages: int) -> int:
    return stages * warps * columns * GROUP * bits // 8


DECLARED: dict[str, Any] = {
    "params": SPACE,
    "defaults": strip,
    "constraint": lambda p: (
        all(p[k] in SPACE[k].space for k in SPACE)
        or "columns is 16, 32 or 64, warps 4, 8 or 16, and stages 2, 3 or 4"
    ),
    "quantized": True,
    "overwrites": True,
}


def launch(bits: int, A: Any, weights: Any, C: Any, columns: int, warps: int, stages: int) -> None:
    gpu, shared = current_gpu(), shared_bytes(bits, columns, warps, stages)
    if gpu.capability < 8:
        raise InputError("It needs compute capability 8.0.", f"Use gemv_int{bits} for each row.")
    if shared > gpu.shared_bytes:
        raise InputError(f"It needs {shared >> 10} KiB of shared memory.", "Choose fewer stages.")
    (M, K), N = A.shape, C.shape[1]
    bands = min(blocks(M, 8), MOST_BANDS)
    name = f"gemm_weight_only<{bits}, {columns // 16}, {bands}, {warps}, {stages}>"
    built = compile_source(SOURCE, name)
    built.max_dynamic_shared_size_bytes = shared
    grid, sizes = (blocks(N, columns), blocks(M, 8 * bands)), map(np.int32, (M, N, K))
    built(grid, (32 * warps,), (A, *weights, C, *sizes), shared_mem=shared)


@kernel(rung=450, backend="cupy", dtypes=("int8",), **DECLARED)
def gemm_int8(A: Any, B: Any, C: Any, columns: int = 32, warps: int = 8, stages: int = 3) -> None:
    """Several rows times int8 weights, on the tensor cores."""
    launch(8, A, B, C, columns, warps, stages)


@kernel(rung=460, backend="cupy", dtypes=("int4",), **DECLARED)
def gemm_int4(A: Any, B: Any, C: Any, columns: int = 32, warps: int = 8, stages: int = 3) -> None:
    """Several rows times int4 weights, on the tensor cores."""
    launch(4, A, B, C, columns, warps, stages)
