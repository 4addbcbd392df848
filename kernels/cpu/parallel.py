"""Share the tiles of C among threads with `prange`.

Each tile of C has one owner, which runs the whole sum over k, so no two threads write the same
element and none needs a lock.
"""

from typing import Any

from numba import njit, prange

from gemmprof.core.kernel import kernel

from .tiled import TILE


@kernel(rung=60, backend="numba", params={"B1": TILE}, parallel=True)
@njit(fastmath={"contract"}, parallel=True)
def parallel(A: Any, B: Any, C: Any, B1: int = 256) -> None:
    M, K = A.shape
    N = B.shape[1]
    across = (N + B1 - 1) // B1
    for tile in prange((M + B1 - 1) // B1 * across):
        i0 = tile // across * B1
        j0 = tile % across * B1
        for k0 in range(0, K, B1):
            for i in range(i0, min(i0 + B1, M)):
                c = C[i, j0 : j0 + B1]
                for k in range(k0, min(k0 + B1, K)):
                    a = A[i, k]
                    b = B[k, j0 : j0 + B1]
                    for j in range(c.size):
                        c[j] += a * b[j]
