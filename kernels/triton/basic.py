"""One program for each tile of C, in row order; the compiler maps the tile to threads.

Shared memory, double buffering and register tiles, all written by hand in the CUDA ladder, come
from `tl.dot` and the tile's size.
"""

# mypy: disable-error-code="no-untyped-def"

from typing import Any

import triton
import triton.language as tl

from gemmprof import kernel

from .tile import DECLARED, launch, tile_of_c


@triton.jit
def matmul_rows(
    a, b, c, M, N, K,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    down, across = tl.program_id(0) // tl.cdiv(N, BN), tl.program_id(0) % tl.cdiv(N, BN)
    tile_of_c(a, b, c, M, N, K, down, across, BM, BN, BK, PRECISION)


@kernel(rung=210, backend="triton", **DECLARED)
def triton_basic(
    A: Any,
    B: Any,
    C: Any,
    *,
    dtype: str,
    block_size_m: int | None = 64,
    block_size_n: int | None = 64,
    block_size_k: int | None = 32,
) -> None:
    launch(matmul_rows, (A, B, C), dtype, (block_size_m, block_size_n, block_size_k))


@kernel(rung=220, backend="triton", **DECLARED)
def triton_autotuned(
    A: Any,
    B: Any,
    C: Any,
    *,
    dtype: str,
    block_size_m: int | None = None,
    block_size_n: int | None = None,
    block_size_k: int | None = None,
) -> None:
    """The same kernel, with its tile chosen by timing a few at the first call."""
    launch(matmul_rows, (A, B, C), dtype, (block_size_m, block_size_n, block_size_k))
