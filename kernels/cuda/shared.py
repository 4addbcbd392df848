"""Stage tiles of A and B in shared memory, where the whole block reuses them.

Each thread fetches one element of each tile and then reads `tile` of them, so global traffic falls
by that factor. The tile's size and type must be constants, so a kernel is built for each.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from gemmprof import Param, kernel

from ..grid import blocks


@cache
def build(tile: int, real: Any) -> Any:
    @cuda.jit
    def cuda_shared(A: Any, B: Any, C: Any) -> None:
        a_tile = cuda.shared.array((tile, tile), real)
        b_tile = cuda.shared.array((tile, tile), real)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        j, i = cuda.grid(2)
        M, K = A.shape
        N = B.shape[1]
        total = real(0)
        for k0 in range(0, K, tile):
            a_tile[y, x] = A[i, k0 + x] if i < M and k0 + x < K else real(0)
            b_tile[y, x] = B[k0 + y, j] if j < N and k0 + y < K else real(0)
            cuda.syncthreads()
            for k in range(tile):
                total += a_tile[y, k] * b_tile[k, x]
            cuda.syncthreads()
        if i < M and j < N:
            C[i, j] = total

    return cuda_shared


@kernel(
    rung=130,
    backend="cuda",
    params={"tile": Param(space=(8, 16, 32), minimum=1)},
    constraint=lambda p: p["tile"] <= 32 or "a block has at most 32 by 32 threads",
    overwrites=True,
)
def cuda_shared(A: Any, B: Any, C: Any, tile: int = 32) -> None:
    M, N = C.shape
    build(tile, np.dtype(C.dtype).type)[(blocks(N, tile), blocks(M, tile)), (tile, tile)](A, B, C)
