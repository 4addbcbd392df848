"""Float64 from int8 products, by the Chinese remainder theorem (the Ozaki scheme II).

Each row of A and column of B is scaled by a power of two to a length near 2⁵⁴, and rounded to whole
numbers. Their products then lie within ±P/2, where P is the product of 14 coprime moduli. So they
follow exactly from their remainders, and each remainder takes one product of int8 matrices.

The rounding is relative to a line's length. That is as accurate as float64 unless the large
elements of a row meet only the small ones of a column. Each line records its angle to the line of
equal sizes, and two lines whose angles leave room for that are multiplied again in plain float64.
"""

# mypy: disable-error-code="no-untyped-def"

import math
from typing import Any

import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from gemmprof import InputError, Param, kernel

from ..grid import blocks
from ..model import planner
from .half import RESIDENT, launch_options, programs, tile_sum
from .matrices import by_aligned_rows, is_by_columns, load, scratch, store, strided
from .tile import SIZES, grouped_order, powers_of_two

MODULI = (256, 255, 253, 251, 247, 241, 239, 233, 229, 227, 223, 217, 211, 199)
P = math.prod(MODULI)  # 2 to the power of 110.16
A_LENGTH, B_LENGTH = 2.0**55 * 0.999, P / 2 / 2.0**55  # the longest that scaled lines can be
LONGEST_K = 1 << 16  # for sums of int8 products in 32 bits
# The sizes of the terms add up to at least this share of the product of the lines' lengths.
LEAST_COSINE = tl.constexpr(1 / 32)
COUNT = tl.constexpr(len(MODULI))
ROUNDING = tl.constexpr(1.5 * 2.0**52)  # adding it leaves the nearest whole number in the low bits


def _head_and_tail(number: int) -> tuple[float, float]:
    """Heads have 40 bits, so that the sum of 14 of them, each times a remainder, is exact."""
    return float(number >> 71 << 71), float(number % (1 << 71))


EACH_MODULUS = tl.constexpr(MODULI)
# A weight leaves the remainder 1 for its own modulus, and 0 for the others.
WEIGHTS = tl.constexpr(tuple(_head_and_tail(P // m * pow(P // m, -1, m)) for m in MODULI))
OF_P = tl.constexpr((*_head_and_tail(P), 1 / P))


@triton.jit
def double(value: tl.constexpr):
    """A bare number would be a float32."""
    return tl.full((), value, tl.float64)


@triton.jit
def low_bits(x):
    return x.to(tl.int64, bitcast=True).to(tl.int32)


@triton.jit
def measure_line(source, line, count, K, LENGTH: tl.constexpr, RUN: tl.constexpr):
    """A row's scale, and the cosine of its angle. That is -1 where the scale is out of range."""
    sizes, squares = tl.zeros((1, RUN), tl.float64), tl.zeros((1, RUN), tl.float64)
    for k in range(0, K, RUN):
        x = load(source, line, k, count, K, 1, RUN)
        sizes += tl.abs(x)
        squares += x * x
    size, length = tl.sum(sizes), tl.sqrt(tl.sum(squares))
    exponent_bits = (double(LENGTH) / length).to(tl.int64, bitcast=True) >> 52 << 52
    in_range = (length > double(2.0**-400)) & (length < double(2.0**400))
    scale = tl.where(in_range, exponent_bits.to(tl.float64, bitcast=True), 1.0)
    cosine = tl.minimum(size / (length * tl.sqrt(K.to(tl.float64))), 1.0)
    return scale, tl.where(in_range, cosine, tl.where(size == 0, 1.0, -1.0))


@triton.jit
def is_doubtful(of_a, of_b):
    """Given the cosines of a row and a column. Their angle is at most the sum of those angles."""
    cosine_of_sum = of_a * of_b - tl.sqrt((1 - of_a * of_a) * (1 - of_b * of_b))
    return (cosine_of_sum < LEAST_COSINE) | (of_a < 0)


@triton.jit
def largest_cosine(notes, count):
    largest = tl.full((1024,), -1.0, tl.float64)
    for first in range(0, count, 1024):
        line = first + tl.arange(0, 1024)
        largest = tl.maximum(largest, tl.load(notes + count + line, line < count, -1.0))
    return tl.max(largest)


@triton.jit
def store_remainders(x, addresses, inside, plane_size):
    """Each lies within half its modulus of 0, and so fits in an int8."""
    # As upper * 2²⁸ + lower, each small enough for exact arithmetic.
    upper = x * double(2.0**-28) + double(ROUNDING)
    lower = x - (upper - double(ROUNDING)) * double(2.0**28) + double(ROUNDING)
    whole_upper, whole_lower = low_bits(upper), low_bits(lower)
    upper, lower = upper - double(ROUNDING), lower - double(ROUNDING)
    for n in tl.static_range(COUNT):
        folded = upper * ((1 << 28) % EACH_MODULUS[n]) + lower
        quotient = low_bits(folded * double(1 / EACH_MODULUS[n]) + double(ROUNDING))
        whole_folded = whole_upper * ((1 << 28) % EACH_MODULUS[n]) + whole_lower
        tl.store(addresses, (whole_folded - quotient * EACH_MODULUS[n]).to(tl.int8), inside)
        addresses += plane_size


@triton.jit(do_not_specialize=["count", "K"])
def take_remainders(
    source, notes, planes, pitch, count, K, LENGTH: tl.constexpr, RUN: tl.constexpr
):
    """One program reads a row twice, and so finds it in L2 the second time."""
    line = tl.program_id(0)
    scale, cosine = measure_line(source, line, count, K, LENGTH, RUN)
    tl.store(notes + line, scale)
    tl.store(notes + count + line, cosine)
    planes += line.to(tl.int64) * pitch
    for back in range(tl.cdiv(K, RUN)):
        k = (tl.cdiv(K, RUN) - 1 - back) * RUN
        x, columns = load(source, line, k, count, K, 1, RUN) * scale, k + tl.arange(0, RUN)[None, :]
        store_remainders(x, planes + columns, columns < pitch, count.to(tl.int64) * pitch)


@triton.jit(do_not_specialize=["M", "N", "K"])
def matmul_remainders(
    a, b, c, a_notes, b_notes, M, N, K,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, GROUP: tl.constexpr,
):  # fmt: skip
    if is_doubtful(largest_cosine(a_notes, M), largest_cosine(b_notes, N)):
        return  # every tile will be done again
    down, across = tl.cdiv(M, BM), tl.cdiv(N, BN)
    for job in tl.range(tl.program_id(0), down * across * COUNT, tl.num_programs(0), flatten=True):
        n = job // (down * across)
        i, j = grouped_order(job % (down * across), down, across, GROUP)
        total = tl.zeros((BM, BN), tl.int32)
        for k in range(tl.cdiv(K, BK)):
            of_a = a.load([n, i * BM, k * BK]).reshape(BM, BK)
            of_b = b.load([n, j * BN, k * BK]).reshape(BN, BK)
            total = tl.dot(of_a, of_b.T, total, out_dtype=tl.int32)
        modulus = tl.full((), 1, tl.uint32)
        for each in tl.static_range(COUNT):
            modulus = tl.where(n == each, tl.full((), EACH_MODULUS[each], tl.uint32), modulus)
        positive = total.to(tl.uint32) + (modulus << 23)
        # The quotient, by a multiplication, is right or one too small.
        rest = (
            positive - tl.umulhi(positive, tl.full((), 0xFFFFFFFF, tl.uint32) // modulus) * modulus
        )
        rest = tl.minimum(rest, rest - modulus).to(tl.uint8)
        c.store([n, i * BM, j * BN], rest.reshape(1, BM, BN))


@triton.jit(do_not_specialize=["M", "N"])
def rebuild(planes, pitch, a_notes, b_notes, c, M, N, RUN: tl.constexpr):
    row, left = tl.program_id(0), tl.program_id(1) * RUN
    columns = left + tl.arange(0, RUN)[None, :]
    planes += row.to(tl.int64) * pitch + columns
    head, tail = tl.zeros((1, RUN), tl.float64), tl.zeros((1, RUN), tl.float64)
    for n in tl.static_range(COUNT):
        remainder = tl.load(planes, columns < pitch).to(tl.float64)
        head += remainder * double(WEIGHTS[n][0])
        tail += remainder * double(WEIGHTS[n][1])
        planes += M.to(tl.int64) * pitch
    turns = head * double(OF_P[2]) + double(ROUNDING) - double(ROUNDING)
    product = (head - turns * double(OF_P[0])) + (tail - turns * double(OF_P[1]))
    scale = tl.load(a_notes + row) * tl.load(b_notes + columns, columns < N, 1.0)
    inverse = ((2046 << 52) - scale.to(tl.int64, bitcast=True)).to(tl.float64, bitcast=True)
    store(c, row, left, M, N, product * inverse)


@triton.jit(do_not_specialize=["M", "N", "K"])
def redo_doubtful(a, b, c, a_notes, b_notes, M, N, K, TILE: tl.constexpr):
    i, j = grouped_order(tl.program_id(0), tl.cdiv(M, TILE), tl.cdiv(N, TILE), 8)
    rows, columns = i * TILE + tl.arange(0, TILE), j * TILE + tl.arange(0, TILE)
    of_a = tl.min(tl.load(a_notes + M + rows, rows < M, 1.0))
    of_b = tl.min(tl.load(b_notes + N + columns, columns < N, 1.0))
    if is_doubtful(of_a, of_b):
        total = tile_sum(
            a, b, M, N, K, i * TILE, j * TILE, 0, tl.cdiv(K, 16),
            TILE, TILE, 16, False, False, "float64",
        )  # fmt: skip
        store(c, i * TILE, j * TILE, M, N, total)


def planes_of(like: Any, rows: int, columns: int, dtype: str) -> Any:
    return scratch(like, (len(MODULI), rows, blocks(columns, 128) * 128), dtype)


def remainders_of(lines: Any, length: float) -> tuple[Any, Any]:
    """A plane of remainders for each modulus, and two notes on each line."""
    if is_by_columns(lines):  # tensor cores take int8 only along K
        lines = by_aligned_rows(lines)
    count, K = lines.shape
    planes, notes = planes_of(lines, count, K, "int8"), scratch(lines, (2, count), "float64")
    warps = 8 if K > 2048 else 4  # so that the rows in use fit in L2
    take_remainders[(count,)](
        strided(lines), notes, planes, planes.shape[2], count, K, length, 256 * warps,
        num_warps=warps,
    )  # fmt: skip
    return planes, notes


@kernel(
    rung=280,
    backend="triton",
    dtypes=("float64",),
    params={
        "block_size_m": Param(128, (64, 128, 256)),
        "block_size_n": Param(128, (64, 128, 256)),
        "block_size_k": Param(128, (64, 128), minimum=32),
        "stages": Param(3, (3, 4), minimum=1),
        "group": Param(16, (8, 16, 32), minimum=1),
        "persistent": Param(1, (0, 1)),
        "resident": RESIDENT,
    },
    plan=planner("triton_ozaki", may_split=False),
    constraint=powers_of_two,
    work=lambda *_: ("int8-int32", len(MODULI)),
    overwrites=True,
    any_strides=True,
)
def triton_ozaki(A: Any, B: Any, C: Any, **sizes: int) -> None:
    (M, K), N = A.shape, B.shape[1]
    if K > LONGEST_K:
        raise InputError(f"triton_ozaki takes a K up to {LONGEST_K:,}.", "Use triton_split_k.")
    BM, BN, BK = (sizes[name] for name in SIZES)
    (a, a_notes), (b, b_notes) = remainders_of(A, A_LENGTH), remainders_of(B.T, B_LENGTH)
    c = planes_of(C, M, N, "uint8")
    described = (
        TensorDescriptor.from_tensor(planes, [1, *block])
        for planes, block in ((a, (BM, BK)), (b, (BN, BK)), (c, (BM, BN)))
    )
    jobs = len(MODULI) * blocks(M, BM) * blocks(N, BN)
    matmul_remainders[programs(jobs, sizes)](
        *described, a_notes, b_notes, M, N, K, BM, BN, BK, sizes["group"],
        **launch_options(8 if BM * BN > 1 << 14 else 4, sizes),
    )  # fmt: skip
    rebuild[M, blocks(N, 1024)](c, c.shape[2], a_notes, b_notes, strided(C), M, N, 1024)
    redo_doubtful[(blocks(M, 64) * blocks(N, 64),)](
        *map(strided, (A, B, C)), a_notes, b_notes, M, N, K, 64
    )
