"""Swap the two inner loops: add a multiple of a row of B to a row of C.

Everything is read along rows with no copy, and the steps of the inner loop are independent, so it
vectorises without reordering any sum. `contract` fuses the multiply with the add.
"""

from typing import Any

from numba import njit

from gemmprof import kernel


@kernel(rung=30, backend="numba")
@njit(fastmath={"contract"})
def reordered(A: Any, B: Any, C: Any) -> None:
    M, K = A.shape
    N = B.shape[1]
    for i in range(M):
        for k in range(K):
            a = A[i, k]
            for j in range(N):
                C[i, j] += a * B[k, j]
