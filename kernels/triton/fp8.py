"""Operands of 8 bits: half the bytes of float16, and twice its rate on the tensor cores.

These tensor cores keep only about 14 bits of a sum, and the loss grows with K. With `promote=1`,
every 256 terms are added to a float32 total, as they are by default beyond K = 8,192. That takes
a second set of registers, and so a smaller tile.

They read 8-bit operands only along K, so an A that is stored by columns, or a B by rows, is
transposed first.
"""

# mypy: disable-error-code="no-untyped-def"

from collections.abc import Collection
from typing import Any

import triton
import triton.language as tl

from gemmprof import Param, Problem, kernel
from gemmprof.toolbox import Params

from ..model import planner
from .half import SPACE, prepare, tile_sum
from .matrices import by_aligned_rows, load
from .split_k import SPLITS, launch_whole_or_in_parts, small_tile
from .tile import powers_of_two

LONGEST_ROUGH_SUM = 8192
TERMS = tl.constexpr(256)


@triton.jit
def promoted_sum(
    a, b, M, N, K, top, left, first, last,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
    FLIP_A: tl.constexpr, FLIP_B: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    total, recent = tl.zeros((BM, BN), tl.float32), tl.zeros((BM, BN), tl.float32)
    for slab in range(first, last):
        of_a = load(a, top, slab * BK, M, K, BM, BK, FLIP_A)
        recent = tl.dot(of_a, load(b, slab * BK, left, K, N, BK, BN, FLIP_B), recent)
        if (slab + 1) % (TERMS // BK) == 0:
            total += recent
            recent = tl.zeros((BM, BN), tl.float32)
    return total + recent


def plan(problem: Problem, by_columns: Collection[str], given: Params) -> Params:
    needed: Params = {"promote": 1} if problem.K > LONGEST_ROUGH_SUM else {}
    return needed | planner("triton_fp8")(problem, by_columns, needed | given)


@kernel(
    rung=290,
    backend="triton",
    dtypes=("fp8",),
    params=SPACE | SPLITS | {"block_size_k": Param(128, (128, 256), 32), "promote": Param(0)},
    defaults=small_tile,
    plan=plan,
    constraint=powers_of_two,
    overwrites=True,
    any_strides=True,
)
def triton_fp8(A: Any, B: Any, C: Any, **sizes: int) -> None:
    launch = prepare(by_aligned_rows(A), by_aligned_rows(B.T).T, C, "fp8", sizes)
    launch_whole_or_in_parts(launch, promoted_sum if sizes["promote"] else tile_sum, sizes)
