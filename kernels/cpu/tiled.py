"""Work on B1 by B1 tiles, so that a tile of B stays in cache while every row of A uses it.

The inner loop counts from 0 over row slices. With `range(j0, j1)` Numba must allow for a
negative index at every step, and the loop no longer vectorises well.
"""

from typing import Any

from numba import njit

from gemmprof.core.kernel import Param, kernel

TILE = Param(space=(16, 32, 64, 96, 128, 192, 256, 384, 512), minimum=1)


@kernel(rung=40, backend="numba", params={"B1": TILE})
@njit(fastmath={"contract"})
def tiled(A: Any, B: Any, C: Any, B1: int = 256) -> None:
    M, K = A.shape
    N = B.shape[1]
    for i0 in range(0, M, B1):
        for k0 in range(0, K, B1):
            for j0 in range(0, N, B1):
                for i in range(i0, min(i0 + B1, M)):
                    c = C[i, j0 : j0 + B1]
                    for k in range(k0, min(k0 + B1, K)):
                        a = A[i, k]
                        b = B[k, j0 : j0 + B1]
                        for j in range(c.size):
                            c[j] += a * b[j]
