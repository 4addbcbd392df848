"""At the speed of memory, the only way to go faster is to read less: weights of 8 or 4 bits.

B arrives as a model stores it: codes with a row for each output, and a float16 scale for every 128
of them. Weights are decoded in registers inside the call. The kernel is in quantized.cu.
"""

from pathlib import Path
from typing import Any

import numpy as np

from gemmprof import InputError, Param, kernel
from gemmprof.toolbox import compile_source

from ..grid import blocks

SOURCE = Path(__file__).with_name("quantized.cu").read_text("utf-8")
SPACE = {
    "rows": Param(space=(1, 2, 4, 8, 16)),
    "block_threads": Param(space=(32, 64, 128, 256, 512)),
}
DECLARED: dict[str, Any] = {
    "params": SPACE,
    "constraint": lambda p: all(p[k] in SPACE[k].space for k in SPACE) or "each is a power of two",
    "quantized": True,
    "overwrites": True,
}


def launch(bits: int, x: Any, weights: Any, y: Any, rows: int, threads: int) -> None:
    if len(x) > 1:
        raise InputError("The quantised kernels multiply one row.", "Pass --M 1.")
    built = compile_source(SOURCE, f"gemv_quantized<{bits}, {rows}, {threads}>")
    built((blocks(y.size, rows),), (threads,), (x, *weights, y, np.int32(y.size), np.int32(x.size)))


@kernel(rung=430, backend="cupy", op="gemv", dtypes=("int8",), **DECLARED)
def gemv_int8(A: Any, B: Any, C: Any, rows: int = 8, block_threads: int = 128) -> None:
    """GEMV on int8 weights: half of float16's traffic."""
    launch(8, A, B, C, rows, block_threads)


@kernel(rung=440, backend="cupy", op="gemv", dtypes=("int4",), **DECLARED)
def gemv_int4(A: Any, B: Any, C: Any, rows: int = 8, block_threads: int = 64) -> None:
    """GEMV on int4 weights: a quarter of float16's traffic."""
    launch(4, A, B, C, rows, block_threads)
