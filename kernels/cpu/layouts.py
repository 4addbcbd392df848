"""Treat strides as data, so that one compiled function serves every layout.

Element (i, j) of a matrix x lies at `i * ldx + j * x_step`. The micro-kernel wants steps of 1.
Packing sees to that for A and B. A column-major C is a row-major one of the transposed product,
B.T @ A.T, and any other C is computed a piece at a time in a buffer.
"""

import inspect
from functools import cache
from typing import Any

import numba
from numba import types

from gemmprof import UnavailableError

from .simd import helper, lanes_in, never_inline

FEW = 64  # rows or columns, with which reading the other operand takes much of the time
PIECE = 512  # rows and columns of C in the buffer


@cache
def for_any_layout(function: Any, dtype: Any, ndim: int) -> Any:
    """`function(A, B, C, add, *integers)`, compiled once for arrays of any strides.

    A Numba function that may still compile does so for each new layout, so the result is handed
    to a twin that may not.
    """
    if numba.config.DISABLE_JIT:
        raise UnavailableError("This kernel needs Numba's compiler.", "Unset NUMBA_DISABLE_JIT.")
    output = types.Array(numba.from_dtype(dtype), ndim, "A")
    operand = output.copy(readonly=True)
    integers = len(inspect.signature(function.py_func).parameters) - 4
    signature = (operand, operand, output, types.boolean, *[types.intp] * integers)
    function.compile(signature)
    twin = numba.jit(**function.targetoptions)(function.py_func)
    twin.add_overload(function.overloads[signature])
    twin.disable_compile()
    return twin


@helper
def steps_of(x: Any, shape: Any, strides: Any) -> tuple[int, int]:
    """The elements from one row to the next, and from one column to the next."""
    down = lanes_in(x, strides[-2]) if shape[-2] > 1 else 1
    along = lanes_in(x, strides[-1]) if shape[-1] > 1 else 1
    return down, along


@helper
def batch_offset(x: Any, shape: Any, strides: Any, n: int) -> Any:
    """The elements before the nth matrix of a batch."""
    offset = 0
    for axis in range(len(shape) - 3, 0, -1):
        offset += n % shape[axis] * strides[axis]
        n //= shape[axis]
    return lanes_in(x, offset + n * strides[0])


@helper
def is_better_transposed(M: int, N: int, K: int, a: Any, b: Any, c: Any) -> bool:
    """Whether the operand that matters most is column-major, given the steps of each."""
    few = min(M, N)
    down, along = c
    if few <= FEW and 8 * few <= K:
        down, along = b if M < N else a
    return bool(down == 1 and along != 1)


@helper
def piece_of(M: int, N: int) -> tuple[int, int]:
    """As many rows and columns of C as the buffer takes."""
    columns = min(N, PIECE * PIECE // min(M, PIECE))
    return min(M, PIECE * PIECE // columns), columns


@helper
def scatter(c: Any, ldc: int, c_step: int, buffer: Any, pitch: int, shape: Any, add: bool) -> None:
    """Move a piece of C from the buffer to its place."""
    never_inline()
    for i in range(shape[0]):
        for j in range(shape[1]):
            place, value = i * ldc + j * c_step, buffer[i * pitch + j]
            c[place] = c[place] + value if add else value
