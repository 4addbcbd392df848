"""The twelve kernels numba_[parallel_]{naive,tiled,tiled2}_mul[_transposed].

All keep the textbook i-j-k order inside their tiles, so the inner loop is a dot product that cannot
vectorise, and tiling alone gains little. They are here so that old measurements can be repeated.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import njit, prange

from gemmprof import Param, kernel
from gemmprof.toolbox import TEXTBOOK

TILE = Param(space=(4, 8, 16, 32, 64, 128, 256), minimum=1)


@cache
def build(name: str) -> Any:
    parallel, transposed = "parallel" in name, "transposed" in name

    @njit
    def operand(B: Any) -> Any:
        return np.ascontiguousarray(B.T) if transposed else B

    @njit
    def block(A: Any, B: Any, C: Any, i0: int, j0: int, k0: int, ends: Any) -> None:
        for i in range(i0, ends[0]):
            for j in range(j0, ends[1]):
                total = C.dtype.type(0)
                for k in range(k0, ends[2]):
                    total += A[i, k] * (B[j, k] if transposed else B[k, j])
                C[i, j] += total

    @njit
    def band(A: Any, B: Any, C: Any, i0: int, B1: int, B2: int) -> None:
        """B1 rows of C, in B2 tiles within B1 tiles."""
        (M, N), K = C.shape, A.shape[1]
        for j0 in range(0, N, B1):
            for k0 in range(0, K, B1):
                i1, j1, k1 = min(i0 + B1, M), min(j0 + B1, N), min(k0 + B1, K)
                for i in range(i0, i1, B2):
                    for j in range(j0, j1, B2):
                        for k in range(k0, k1, B2):
                            ends = min(i + B2, i1), min(j + B2, j1), min(k + B2, k1)
                            block(A, B, C, i, j, k, ends)

    def naive(A: Any, B: Any, C: Any) -> None:
        right = operand(B)
        for i in prange(len(C)):
            block(A, right, C, np.intp(i), 0, 0, (np.intp(i) + 1, C.shape[1], A.shape[1]))

    def tiled(A: Any, B: Any, C: Any, B1: int = 64) -> None:
        right = operand(B)
        for n in prange((len(C) + B1 - 1) // B1):
            band(A, right, C, np.intp(n) * B1, B1, B1)

    def tiled2(A: Any, B: Any, C: Any, B1: int = 64, B2: int = 16) -> None:
        right = operand(B)
        for n in prange((len(C) + B1 - 1) // B1):
            band(A, right, C, np.intp(n) * B1, B1, B2)

    levels = ("tiled" in name) + ("tiled2" in name)
    params = dict.fromkeys(("B1", "B2")[:levels], TILE)
    compiled = njit(parallel=parallel)((naive, tiled, tiled2)[levels])
    return kernel(backend="numba", params=params, parallel=parallel)(compiled)


def __getattr__(name: str) -> Any:
    if name not in TEXTBOOK:
        raise AttributeError(name)
    return build(name)
