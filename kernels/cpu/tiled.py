"""Work on B1 by B1 tiles, so that a tile of B stays in cache while B1 rows of A use it.

The tile is copied first: in place, its rows can be a power of two apart and evict one another.
The inner loops count from 0 over slices. With `range(j0, j1)` Numba must allow for a negative
index at every step, and the loop no longer vectorises well.
"""

from typing import Any

import numpy as np
from numba import njit

from gemmprof import Param, kernel

TILE = Param(space=(16, 32, 64, 96, 128, 192, 256, 384, 512), minimum=1)


@njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
def copy_tile(tile: Any, B: Any, k0: int, j0: int) -> None:
    for k in range(min(tile.shape[0], B.shape[0] - k0)):
        row = B[k0 + k, j0 : j0 + tile.shape[1]]
        for j in range(row.size):
            tile[k, j] = row[j]


@kernel(rung=40, backend="numba", params={"B1": TILE})
@njit(fastmath={"contract"})
def tiled(A: Any, B: Any, C: Any, B1: int = 256) -> None:
    M, K = A.shape
    N = B.shape[1]
    tile = np.empty((min(B1, K), min(B1, N)), B.dtype)
    for i0 in range(0, M, B1):
        for k0 in range(0, K, B1):
            for j0 in range(0, N, B1):
                copy_tile(tile, B, k0, j0)
                for i in range(i0, min(i0 + B1, M)):
                    a = A[i, k0 : k0 + B1]
                    c = C[i, j0 : j0 + B1]
                    for k in range(a.size):
                        scale = a[k]
                        for j in range(c.size):
                            c[j] += scale * tile[k, j]
