"""A vector times a matrix at the speed of memory: 16-byte loads, many of them in flight.

Each element is used once, so shared memory and register tiles gain nothing. What counts is keeping
enough bytes on their way to cover the latency of DRAM. The kernels are in gemv.cu.
"""

from pathlib import Path
from typing import Any

import numpy as np

from gemmprof import InputError, Param, Problem, kernel
from gemmprof.toolbox import C_TYPES, Params, compile_source

from ..grid import blocks

SOURCE = Path(__file__).with_name("gemv.cu").read_text("utf-8")
ROW_THREADS = 128
SPACE = {
    "lanes": Param(space=(2, 4, 8, 16, 32)),
    "block_threads": Param(space=(128, 256, 512, 1024)),
    "loads": Param(space=(2, 4, 8, 16)),
}


def strip(problem: Problem) -> Params:
    """The widest strip of columns that still makes about 100 blocks."""
    runs = problem.N * problem.format.itemsize // 16
    return {"lanes": next((lanes for lanes in (16, 8, 4) if runs >= 96 * lanes), 2)}


@kernel(
    rung=420,
    backend="cupy",
    op="gemv",
    dtypes=("float16", "float32", "float64"),
    params=SPACE,
    defaults=strip,
    constraint=lambda p: all(p[k] in SPACE[k].space for k in SPACE) or "each is a power of two",
    overwrites=True,
    contiguous=True,
)
def cuda_gemv(
    A: Any, B: Any, C: Any, lanes: int = 8, block_threads: int = 512, loads: int = 8
) -> None:
    (M, K), N = A.shape, B.shape[1]
    if M > 1 and N > 1:
        raise InputError("cuda_gemv needs M = 1 or N = 1.", "Leave out --op.")
    row_bytes = (K if N == 1 else N) * C.itemsize
    run = 1 if (row_bytes | A.data.ptr | B.data.ptr) % 16 else 16 // C.itemsize
    real = C_TYPES[C.dtype.name]
    if N == 1:
        built = compile_source(SOURCE, f"gemv_rows<{real}, {run}>")
        built((blocks(M, ROW_THREADS // 32),), (ROW_THREADS,), (A, B, C, np.int32(M), np.int32(K)))
    else:
        lanes = 32 if run == 1 else lanes
        name = f"gemv_columns<{real}, {run}, {lanes}, {block_threads}, {loads}>"
        arguments = (A, B, C, np.int32(N), np.int32(K))
        compile_source(SOURCE, name)((blocks(N, lanes * run),), (block_threads,), arguments)
