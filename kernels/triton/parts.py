"""What the kernels that split K share: which part a program has, and adding the parts up.

The sums are added in a fixed order, so every call gives the same bits. Atomics would not.
"""

# mypy: disable-error-code="no-untyped-def"

from typing import Any

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

from gemmprof.toolbox import current_gpu

from ..grid import Division, blocks
from .matrices import scratch, store, strided
from .tile import grouped_order

ELEMENTS_AT_ONCE = 1024  # that one program of `add_parts` loads


def overlaps_launches() -> bool:
    """From compute capability 9.0, a kernel can be set up while the one before it still runs."""
    return current_gpu().capability >= 9


@triton.jit
def let_the_next_start(OVERLAP: tl.constexpr):
    if OVERLAP:
        gdc_launch_dependents()


@triton.jit
def await_the_last(OVERLAP: tl.constexpr):
    if OVERLAP:
        gdc_wait()


@triton.jit
def share_of(job, tiles, whole, splits, slabs):
    """A job's tile and its range of slabs. The first `whole` jobs are whole tiles."""
    rest, is_part = tl.maximum(tiles - whole, 1), job >= whole
    length = tl.where(is_part, tl.cdiv(slabs, splits), slabs)
    first = tl.where(is_part, (job - whole) // rest * length, 0)
    tile = tl.where(is_part, whole + (job - whole) % rest, job)
    return tile, first, tl.minimum(first + length, slabs)


@triton.jit
def store_part(parts, number, rows, columns, total):
    """`rows` and `columns` count from the tile's corner to the edges of C."""
    HEIGHT: tl.constexpr = total.shape[0]
    WIDTH: tl.constexpr = total.shape[1]
    i, j = tl.arange(0, HEIGHT)[:, None], tl.arange(0, WIDTH)[None, :]
    inside = (i < rows) & (j < tl.cdiv(columns, 4) * 4)
    tl.store(parts + number.to(tl.int64) * (HEIGHT * WIDTH) + i * WIDTH + j, total, inside)


@triton.jit(do_not_specialize=["M", "N", "whole", "splits"])
def add_parts(
    parts, c, M, N, whole, splits, BM: tl.constexpr, BN: tl.constexpr, GROUP: tl.constexpr,
    LANES: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """One program adds a piece of one tile. Its threads form `LANES` sets that share the parts."""
    down, across = tl.cdiv(M, BM), tl.cdiv(N, BN)
    tile, piece = tl.program_id(0), tl.program_id(1)
    i, j = grouped_order(whole + tile, down, across, GROUP)
    row, column = piece // (BN // WIDTH) * HEIGHT, piece % (BN // WIDTH) * WIDTH
    top, left = i * BM + row, j * BN + column
    part = tl.arange(0, LANES)[:, None, None]
    y, x = tl.arange(0, HEIGHT)[None, :, None], tl.arange(0, WIDTH)[None, None, :]
    inside = (y < M - top) & (x < tl.cdiv(N - left, 4) * 4)
    parts += (row + y) * BN + column + x
    sums = tl.zeros((LANES, HEIGHT, WIDTH), parts.dtype.element_ty)
    await_the_last(OVERLAP)
    for first in range(0, splits, 4 * LANES):
        for turn in tl.static_range(4):  # four loads are on their way at once
            mine = first + turn * LANES + part
            number = mine.to(tl.int64) * (down * across - whole) + tile
            sums += tl.load(parts + number * (BM * BN), inside & (mine < splits), 0.0)
    store(c, top, left, M, N, tl.sum(sums, 0))


def room_for_parts(C: Any, tile: tuple[int, int], division: Division) -> Any:
    dtype = "float64" if C.element_size() == 8 else "float32"
    return scratch(C, (max(1, division.parts * tile[0] * tile[1]),), dtype)


def add_up(parts: Any, C: Any, tile: tuple[int, int], group: int, division: Division) -> None:
    if not division.parts:
        return
    (BM, BN), overlap = tile, overlaps_launches()
    lanes = next((lanes for lanes in (1, 4, 16) if division.splits <= 8 * lanes), 64)
    width = min(BN, ELEMENTS_AT_ONCE // lanes)
    height = min(BM, ELEMENTS_AT_ONCE // lanes // width)
    pieces = blocks(min(BM, C.shape[0]), height) * (BN // width)
    add_parts[division.rest, pieces](
        parts, strided(C), *C.shape, division.whole, division.splits, BM, BN, group,
        lanes, height, width, overlap, launch_pdl=overlap,
    )  # fmt: skip
