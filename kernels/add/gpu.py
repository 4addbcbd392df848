"""C = A + B on the GPU."""

from functools import cache
from typing import Any

import cupy

from gemmprof import kernel


@cache
def build(dtype: str) -> Any:
    from numba import vectorize

    @vectorize([f"{dtype}({dtype}, {dtype})"], target="cuda")
    def add_ufunc(a: float, b: float) -> float:
        return a + b

    return add_ufunc


@kernel(rung=570, backend="cuda", op="add", overwrites=True, batched=True)
def add_ufunc(A: Any, B: Any, C: Any) -> None:
    """Matrix add as a @vectorize CUDA ufunc: write one element, and Numba writes the kernel."""
    build(C.dtype.name)(A, B, out=C)


@kernel(rung=580, backend="cupy", op="add", overwrites=True, batched=True)
def cupy_add(A: Any, B: Any, C: Any) -> None:
    """The GPU baseline for matrix add."""
    cupy.add(A, B, out=C)
