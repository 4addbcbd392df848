"""What the Triton kernels share: one tile of the product, tile order, and autotuning."""

from collections.abc import Callable
from functools import cache
from typing import Any

import triton
import triton.language as tl

from gemmprof import Param
from gemmprof.toolbox import Params

# Triton does not compile the type annotations of ordinary Python, so its kernels have none.
# mypy: disable-error-code="no-untyped-def"

SIZES = ("block_size_m", "block_size_n", "block_size_k")
# Rows, columns and depth of a tile, warps and stages; by the bytes in an element.
CONFIGURATIONS = {
    2: ((128, 256, 64, 8, 3), (128, 128, 64, 4, 3), (64, 128, 32, 4, 4), (32, 32, 64, 4, 4)),
    4: ((128, 128, 32, 8, 3), (128, 64, 32, 4, 3), (64, 64, 32, 4, 3), (32, 32, 32, 4, 3)),
    8: ((64, 64, 16, 4, 3), (32, 32, 16, 4, 3)),
}


def powers_of_two(params: Params) -> bool | str:
    sizes = [params[name] for name in SIZES if name in params]
    return all(size in (16, 32, 64, 128, 256) for size in sizes) or "blocks are 16, 32, ... 256"


DECLARED: dict[str, Any] = {
    "params": {
        **dict.fromkeys(SIZES[:2], Param(space=(32, 64, 128))),
        SIZES[2]: Param(space=(16, 32, 64)),
    },
    "constraint": powers_of_two,
    "overwrites": True,
    "contiguous": True,
    "batched": True,
}


@triton.jit
def tile_of_c(
    a, b, c, M, N, K, down, across,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    product = tl.program_id(2).to(tl.int64)
    rows, columns = down * BM + tl.arange(0, BM), across * BN + tl.arange(0, BN)
    depth = tl.arange(0, BK)
    # Rows and columns past the edge wrap around, so only the depth needs a mask.
    a += (product * M + rows % M)[:, None] * K + depth[None, :]
    b += (product * K + depth)[:, None] * N + (columns % N)[None, :]
    total = tl.zeros((BM, BN), tl.float64 if c.dtype.element_ty == tl.float64 else tl.float32)
    for k in range(0, K, BK):
        left = tl.load(a, depth[None, :] < K - k, 0.0)
        right = tl.load(b, depth[:, None] < K - k, 0.0)
        total = tl.dot(left, right, total, input_precision=PRECISION, out_dtype=total.dtype)
        a += BK
        b += BK * N
    c += (product * M + rows)[:, None] * N + columns[None, :]
    tl.store(c, total, (rows < M)[:, None] & (columns < N)[None, :])


@triton.jit
def grouped_order(tile, down, across, GROUP: tl.constexpr):
    """Tile number to (row, column), going down GROUP rows before moving right."""
    top, within = tile // (GROUP * across) * GROUP, tile % (GROUP * across)
    height = tl.minimum(down - top, GROUP)
    return top + within % height, within // height


@cache
def autotuned(function: Any, itemsize: int, sizes: tuple[int | None, ...]) -> Any:
    """Sizes that are given are fixed. With all three given, nothing is left to search."""
    found = {}
    for *own, warps, stages in CONFIGURATIONS[itemsize]:
        BM, BN, BK = (given or size for given, size in zip(sizes, own, strict=True))
        warps = (8 if BM * BN > 1 << 13 else 4) if any(sizes) else warps
        found[BM, BN, BK] = triton.Config({"BM": BM, "BN": BN, "BK": BK}, warps, stages)
    return triton.autotune(list(found.values()), ["M", "N", "K", "PRECISION"])(function)


def launch(
    function: Any,
    arrays: tuple[Any, Any, Any],
    dtype: str,
    sizes: tuple[int | None, ...],
    grid: Callable[[int, int], tuple[int, int]] = lambda down, across: (down * across, 1),
) -> None:
    A, B, C = arrays
    (M, K), N = A.shape[-2:], B.shape[-1]

    def cover(meta: Any) -> tuple[int, ...]:
        tiles = triton.cdiv(M, meta["BM"]), triton.cdiv(N, meta["BN"])
        return *grid(*tiles), C.numel() // (M * N)

    # tl.dot rounds float32 to TF32 unless it is told not to.
    precision = "tf32" if dtype == "tf32" else "ieee"
    autotuned(function, C.element_size(), sizes)[cover](A, B, C, M, N, K, PRECISION=precision)
