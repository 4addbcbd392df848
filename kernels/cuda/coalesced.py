"""Give neighbouring threads neighbouring columns, so that a warp's loads coalesce.

A warp now reads one element of A, broadcast, and 32 consecutive elements of B in one transaction.
Only the order of `j, i` differs from the rung below.
"""

from typing import Any

from numba import cuda

from gemmprof import kernel

from ..grid import blocks


@kernel(
    rung=120,
    backend="cuda",
    launch=lambda problem, _: ((blocks(problem.N, 32), blocks(problem.M, 8)), (32, 8)),
    overwrites=True,
)
@cuda.jit
def cuda_coalesced(A: Any, B: Any, C: Any) -> None:
    j, i = cuda.grid(2)
    if i < C.shape[0] and j < C.shape[1]:
        total = A[i, 0] * B[0, j]
        for k in range(1, A.shape[1]):
            total += A[i, k] * B[k, j]
        C[i, j] = total
