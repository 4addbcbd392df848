"""Float32 on the bfloat16 tensor cores: split each operand in three, and add six products.

A float32 is exactly high + middle + low, three bfloat16 of 8 bits each. Of the nine products of
parts, three fall below float32's rounding error. The operands are split once, inside the call.

Tensor cores truncate as they accumulate, and that error would grow with K. So each slab is summed
from zero, smallest products first, and then added to the total with ordinary rounding.

The low part of an element under 2⁻¹¹⁰ can be too small for a bfloat16. It is then made NaN, and a
tile with a sum that is not finite is done again in plain float32.
"""

# mypy: disable-error-code="no-untyped-def"

import sys
from typing import Any

import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from gemmprof import Param, Problem, kernel
from gemmprof.toolbox import Params

from ..grid import blocks
from .matrices import strided
from .plain import is_finite, store_plain_tile
from .tile import grouped_order, powers_of_two

RUN = 2048  # elements that one program splits
LARGEST = tl.constexpr(3.3895313892515355e38)  # bfloat16's


@triton.jit
def split_in_three(
    source, high, middle, low, columns, pitch, RUN: tl.constexpr, MARK_LOSS: tl.constexpr = False
):
    row, column = tl.program_id(0).to(tl.int64), tl.program_id(1) * RUN + tl.arange(0, RUN)
    x = tl.load(source + row * columns + column, column < columns)
    # An infinity or NaN goes whole into `low`, beside a 1 of its sign in `high`. It then meets only
    # the other operand's `high`, never a part that happens to be 0.
    finite = tl.abs(x) < float("inf")
    first = tl.where(finite, tl.clamp(x, -LARGEST, LARGEST), tl.where(x < 0, -1.0, 1.0))
    first = first.to(tl.bfloat16)
    second = tl.where(finite, x - first.to(tl.float32), 0.0).to(tl.bfloat16)
    third = x - first.to(tl.float32) - second.to(tl.float32)
    if MARK_LOSS:
        third = tl.where(third.to(tl.bfloat16).to(tl.float32) == third, third, float("nan"))
    place = row * pitch + column
    tl.store(high + place, first, column < columns)
    tl.store(middle + place, second, column < columns)
    tl.store(low + place, third.to(tl.bfloat16), column < columns)


@triton.jit
def matmul_split(
    a0, a1, a2, b0, b1, b2, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
    plain=None,
):  # fmt: skip
    """`plain` is A, B and C as `Strided`."""
    i, j = grouped_order(tl.program_id(0), tl.cdiv(M, BM), tl.cdiv(N, BN), 8)
    top, left = i * BM, j * BN
    total = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        a_high, a_middle, a_low = a0.load([top, k]), a1.load([top, k]), a2.load([top, k])
        b_high, b_middle, b_low = b0.load([k, left]), b1.load([k, left]), b2.load([k, left])
        slab = tl.dot(a_low, b_high)
        slab = tl.dot(a_high, b_low, slab)
        slab = tl.dot(a_middle, b_middle, slab)
        slab = tl.dot(a_middle, b_high, slab)
        slab = tl.dot(a_high, b_middle, slab)
        total += tl.dot(a_high, b_high, slab)
    if plain is None or is_finite(total):
        rows, columns = top + tl.arange(0, BM), left + tl.arange(0, BN)
        places = c + rows.to(tl.int64)[:, None] * N + columns[None, :]
        tl.store(places, total, (rows < M)[:, None] & (columns < N)[None, :])
    else:
        store_plain_tile(plain[0], plain[1], plain[2], M, N, K, top, left, BM, BN)


def parts(matrix: Any, block: list[int], mark_loss: bool = False) -> list[Any]:
    """Descriptors of the matrix's three parts, whose rows are padded to whole 128-byte units."""
    rows, columns = matrix.shape
    pitch = blocks(columns, 64) * 64
    bfloat16 = getattr(sys.modules.get("torch"), "bfloat16", "bfloat16")  # `dump` needs no torch
    planes = [matrix.new_empty((rows, pitch), dtype=bfloat16) for _ in range(3)]
    grid = (rows, blocks(columns, RUN))
    split_in_three[grid](matrix, *planes, columns, pitch, RUN, mark_loss, num_warps=8)
    return [TensorDescriptor(plane, [rows, columns], [pitch, 1], block) for plane in planes]


def tiling(problem: Problem) -> Params:
    """Small enough for two programs on a multiprocessor: one multiplies while the other adds."""
    return {"block_size_n": 128 if blocks(problem.M, 64) * blocks(problem.N, 128) >= 200 else 64}


@kernel(
    rung=260,
    backend="triton",
    dtypes=("float32",),
    params={
        "block_size_m": Param(64, (64, 128)),
        "block_size_n": Param(space=(64, 128)),
        "block_size_k": Param(32, (32, 64)),
        "stages": Param(3, (2, 3, 4), minimum=1),
    },
    defaults=tiling,
    constraint=powers_of_two,
    work=lambda *_: ("float16", 6),
    overwrites=True,
    contiguous=True,
)
def triton_split(A: Any, B: Any, C: Any, **sizes: int) -> None:
    (M, K), N = A.shape, B.shape[1]
    BM, BN, BK = (sizes[f"block_size_{axis}"] for axis in "mnk")
    matmul_split[(blocks(M, BM) * blocks(N, BN),)](
        *parts(A, [BM, BK], True), *parts(B, [BK, BN], True), C, M, N, K, BM, BN, BK,
        (strided(A), strided(B), strided(C)),
        num_warps=8 if BM > 64 else 4, num_stages=sizes["stages"],
    )  # fmt: skip
