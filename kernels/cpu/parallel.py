"""Share the tiles of C among threads with `prange`.

Each tile of C has one owner, which runs the whole sum over k, so no two threads write the same
element and none needs a lock.
"""

from typing import Any

import numpy as np
from numba import njit, prange

from gemmprof import kernel

from .tiled import TILE, copy_tile


@njit(fastmath={"contract"}, no_cpython_wrapper=True, no_cfunc_wrapper=True)
def tile_of_c(A: Any, B: Any, C: Any, i0: int, j0: int, B1: int) -> None:
    M, K = A.shape
    tile = np.empty((min(B1, K), min(B1, B.shape[1])), B.dtype)
    for k0 in range(0, K, B1):
        copy_tile(tile, B, k0, j0)
        for i in range(i0, min(i0 + B1, M)):
            a = A[i, k0 : k0 + B1]
            c = C[i, j0 : j0 + B1]
            for k in range(a.size):
                scale = a[k]
                for j in range(c.size):
                    c[j] += scale * tile[k, j]


@kernel(rung=60, backend="numba", params={"B1": TILE}, parallel=True)
@njit(parallel=True)
def parallel(A: Any, B: Any, C: Any, B1: int = 256) -> None:
    M, N = C.shape
    across = (N + B1 - 1) // B1
    for index in prange((M + B1 - 1) // B1 * across):
        tile_of_c(A, B, C, index // across * B1, index % across * B1, B1)
