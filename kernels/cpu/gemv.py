"""A matrix times a vector: each element of the matrix is used once, so memory sets the speed.

Either way round, the matrix is read once, along its rows.
"""

from typing import Any

from numba import njit

from gemmprof import kernel


@kernel(rung=410, backend="numba", op="gemv")
@njit(fastmath={"contract", "reassoc"})
def gemv(A: Any, B: Any, C: Any) -> None:
    M, K = A.shape
    for i in range(M):
        if B.shape[1] == 1:
            x, total = B.reshape(K), C.dtype.type(0)
            for k in range(K):
                total += A[i, k] * x[k]
            C[i, 0] = total
        else:
            for k in range(K):
                scale = A[i, k]
                for j in range(B.shape[1]):
                    C[i, j] += scale * B[k, j]
