"""One GPU thread for each element of C.

Neighbouring threads take neighbouring rows, so the 32 threads of a warp read A from 32 different
places, and one load becomes 32 memory transactions.
"""

from typing import Any

from numba import cuda

from gemmprof import kernel

from ..grid import blocks


@kernel(
    rung=110,
    backend="cuda",
    launch=lambda problem, _: ((blocks(problem.M, 32), blocks(problem.N, 8)), (32, 8)),
    overwrites=True,
)
@cuda.jit
def cuda_naive(A: Any, B: Any, C: Any) -> None:
    i, j = cuda.grid(2)
    if i < C.shape[0] and j < C.shape[1]:
        total = A[i, 0] * B[0, j]  # starting from 0.0 would make the sum float64
        for k in range(1, A.shape[1]):
            total += A[i, k] * B[k, j]
        C[i, j] = total
