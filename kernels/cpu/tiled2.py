"""Two levels of tiles: B1 for the L2 cache, and within it B2 rows of B for the L1 cache.

The inner tile is a strip, B2 rows by the whole outer tile's width, because cutting the vector loop
shorter costs more in loop set-up than it saves in misses.
"""

from typing import Any

from numba import njit

from gemmprof.core.kernel import Param, kernel

from .tiled import TILE


@kernel(
    rung=50,
    backend="numba",
    params={"B1": TILE, "B2": Param(space=(2, 4, 8, 16, 32, 64), minimum=1)},
    constraint=lambda p: p["B2"] <= p["B1"] or "B2 must not exceed B1",
)
@njit(fastmath={"contract"})
def tiled2(A: Any, B: Any, C: Any, B1: int = 256, B2: int = 4) -> None:
    M, K = A.shape
    N = B.shape[1]
    for i0 in range(0, M, B1):
        for k0 in range(0, K, B1):
            k_end = min(k0 + B1, K)
            for j0 in range(0, N, B1):
                for k1 in range(k0, k_end, B2):
                    for i in range(i0, min(i0 + B1, M)):
                        c = C[i, j0 : j0 + B1]
                        for k in range(k1, min(k1 + B2, k_end)):
                            a = A[i, k]
                            b = B[k, j0 : j0 + B1]
                            for j in range(c.size):
                                c[j] += a * b[j]
