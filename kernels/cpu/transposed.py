"""Transpose B first, so that both operands are read along their rows.

The copy costs N*K and saves a cache miss on most of the M*N*K steps. `reassoc` lets the compiler
keep several partial sums, without which a dot product cannot be vectorised.
"""

from typing import Any

import numpy as np
from numba import njit

from gemmprof import kernel


@kernel(rung=20, backend="numba", overwrites=True)
@njit(fastmath={"contract", "reassoc"})
def transposed(A: Any, B: Any, C: Any) -> None:
    M, K = A.shape
    N = B.shape[1]
    Bt = np.ascontiguousarray(B.T)
    for i in range(M):
        for j in range(N):
            total = C.dtype.type(0)
            for k in range(K):
                total += A[i, k] * Bt[j, k]
            C[i, j] = total
