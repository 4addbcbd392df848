"""C = A + B on the CPU. Each element is used once, so tiles have nothing to keep in cache."""

from typing import Any

import numpy as np
from numba import njit, prange

from gemmprof import Param, kernel

TILE = Param(space=(8, 16, 32, 64, 128, 256, 512), minimum=1)


@njit(inline="always")
def add_tile(A: Any, B: Any, C: Any, i0: int, i1: int, j0: int, j1: int) -> None:
    for i in range(i0, min(i1, C.shape[0])):
        a, b, c = A[i, j0:j1], B[i, j0:j1], C[i, j0:j1]
        for j in range(c.size):
            c[j] = a[j] + b[j]


@kernel(rung=510, backend="numba", op="add", overwrites=True)
@njit
def add_naive(A: Any, B: Any, C: Any) -> None:
    """Matrix add: two loops, along the rows."""
    for i in range(C.shape[0]):
        for j in range(C.shape[1]):
            C[i, j] = A[i, j] + B[i, j]


@kernel(rung=520, backend="numba", op="add", params={"B1": TILE}, overwrites=True)
@njit
def add_tiled(A: Any, B: Any, C: Any, B1: int = 256) -> None:
    """Matrix add in B1 by B1 tiles, which only shorten the runs."""
    for i in range(0, C.shape[0], B1):
        for j in range(0, C.shape[1], B1):
            add_tile(A, B, C, i, i + B1, j, j + B1)


@kernel(rung=530, backend="numba", op="add", params={"B1": TILE, "B2": TILE}, overwrites=True)
@njit
def add_tiled2(A: Any, B: Any, C: Any, B1: int = 256, B2: int = 64) -> None:
    """Matrix add in B2 tiles within B1 tiles."""
    M, N = C.shape
    for i0 in range(0, M, B1):
        for j0 in range(0, N, B1):
            i1, j1 = min(i0 + B1, M), min(j0 + B1, N)
            for i in range(i0, i1, B2):
                for j in range(j0, j1, B2):
                    add_tile(A, B, C, i, min(i + B2, i1), j, min(j + B2, j1))


@kernel(rung=540, backend="numba", op="add", parallel=True, overwrites=True)
@njit(parallel=True)
def add_parallel(A: Any, B: Any, C: Any) -> None:
    """Matrix add with the rows shared among threads, which share one memory bus."""
    for i in prange(C.shape[0]):
        for j in range(C.shape[1]):
            C[i, j] = A[i, j] + B[i, j]


@kernel(rung=550, backend="numba", op="add", params={"B1": TILE}, parallel=True, overwrites=True)
@njit(parallel=True)
def add_parallel_tiled(A: Any, B: Any, C: Any, B1: int = 256) -> None:
    """Matrix add with bands of tiles shared among threads."""
    for band in prange((C.shape[0] + B1 - 1) // B1):
        top = np.intp(band) * B1
        for j in range(0, C.shape[1], B1):
            add_tile(A, B, C, top, top + B1, j, j + B1)


@kernel(rung=560, backend="numpy", op="add", parallel=False, overwrites=True, batched=True)
def numpy_add(A: Any, B: Any, C: Any) -> None:
    """The CPU baseline for matrix add."""
    np.add(A, B, out=C)
