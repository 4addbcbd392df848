"""Run tiles in groups of rows, so that those running together share both A and B in L2.

A wave of 128 tiles in one row reads 1 band of A and 128 of B; as 8 by 16 it reads 24 in all.
"""

# mypy: disable-error-code="no-untyped-def"

from typing import Any

import triton
import triton.language as tl

from gemmprof import kernel

from .tile import DECLARED, grouped_order, launch, tile_of_c


@triton.jit
def matmul_grouped(
    a, b, c, M, N, K,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    down, across = grouped_order(tl.program_id(0), tl.cdiv(M, BM), tl.cdiv(N, BN), 8)
    tile_of_c(a, b, c, M, N, K, down, across, BM, BN, BK, PRECISION)


@kernel(rung=240, backend="triton", **DECLARED)
def triton_grouped(
    A: Any,
    B: Any,
    C: Any,
    *,
    dtype: str,
    block_size_m: int | None = None,
    block_size_n: int | None = None,
    block_size_k: int | None = None,
) -> None:
    launch(matmul_grouped, (A, B, C), dtype, (block_size_m, block_size_n, block_size_k))
