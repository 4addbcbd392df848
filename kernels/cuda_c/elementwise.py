"""A warning: an ElementwiseKernel and a ReductionKernel send every term through memory.

It reads like NumPy and is correct, but writes and then reads M*N*K products where a real kernel
keeps them in registers. No tuning can mend that.
"""

from typing import Any

import cupy

from gemmprof import kernel

MOST_TERMS = 1 << 27  # held at once

multiply = cupy.ElementwiseKernel("T a, T b", "T term", "term = a * b", "multiply_terms")
add_up = cupy.ReductionKernel("T term", "T total", "term", "a + b", "total = a", "0", "add_terms")


@kernel(rung=310, backend="cupy", dtypes=("float32", "float64"), overwrites=True)
def cupy_elementwise(A: Any, B: Any, C: Any) -> None:
    rows = max(1, MOST_TERMS // B.size)
    for i in range(0, len(A), rows):
        add_up(multiply(A[i : i + rows, :, None], B), out=C[i : i + rows], axis=1)
