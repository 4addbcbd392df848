"""The textbook triple loop: one dot product for each element of C.

The inner loop walks down a column of B, so every step lands on a new cache line, and each
addition waits for the one before it.
"""

from typing import Any

from numba import njit

from gemmprof import kernel


@kernel(rung=10, backend="numba", overwrites=True)
@njit
def naive(A: Any, B: Any, C: Any) -> None:
    M, K = A.shape
    N = B.shape[1]
    for i in range(M):
        for j in range(N):
            total = C.dtype.type(0)  # a plain 0.0 would make the sum float64
            for k in range(K):
                total += A[i, k] * B[k, j]
            C[i, j] = total
