"""Two levels of tiles: B1 for the L2 cache, and within it B2 rows of B for the L1 cache.

The inner tile is a strip, B2 rows by the whole outer tile's width, because cutting the vector loop
shorter costs more in loop set-up than it saves in misses.
"""

from typing import Any

import numpy as np
from numba import njit

from gemmprof import Param, kernel

from .tiled import TILE, copy_tile


@kernel(
    rung=50,
    backend="numba",
    params={"B1": TILE, "B2": Param(space=(2, 4, 8, 16, 32, 64), minimum=1)},
    constraint=lambda p: p["B2"] <= p["B1"] or "B2 must not exceed B1",
)
@njit(fastmath={"contract"})
def tiled2(A: Any, B: Any, C: Any, B1: int = 256, B2: int = 16) -> None:
    M, K = A.shape
    N = B.shape[1]
    tile = np.empty((min(B1, K), min(B1, N)), B.dtype)
    for i0 in range(0, M, B1):
        for k0 in range(0, K, B1):
            for j0 in range(0, N, B1):
                copy_tile(tile, B, k0, j0)
                for k1 in range(0, min(B1, K - k0), B2):
                    strip = tile[k1 : k1 + B2]
                    for i in range(i0, min(i0 + B1, M)):
                        a = A[i, k0 + k1 : k0 + k1 + strip.shape[0]]
                        c = C[i, j0 : j0 + B1]
                        for k in range(a.size):
                            scale = a[k]
                            for j in range(c.size):
                                c[j] += scale * strip[k, j]
