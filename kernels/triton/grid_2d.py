"""A two-dimensional grid: no division to find the tile, and tiles run down the columns.

The order in which tiles run decides which parts of A and B the L2 cache can share among them.
"""

# mypy: disable-error-code="no-untyped-def"

from typing import Any

import triton
import triton.language as tl

from gemmprof import kernel

from .tile import DECLARED, launch, tile_of_c


@triton.jit
def matmul_2d_grid(
    a, b, c, M, N, K,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    down, across = tl.program_id(0), tl.program_id(1)
    tile_of_c(a, b, c, M, N, K, down, across, BM, BN, BK, PRECISION)


@kernel(rung=230, backend="triton", **DECLARED)
def triton_2d_grid(
    A: Any,
    B: Any,
    C: Any,
    *,
    dtype: str,
    block_size_m: int | None = None,
    block_size_n: int | None = None,
    block_size_k: int | None = None,
) -> None:
    launch(
        matmul_2d_grid,
        (A, B, C),
        dtype,
        (block_size_m, block_size_n, block_size_k),
        lambda down, across: (down, across),
    )
