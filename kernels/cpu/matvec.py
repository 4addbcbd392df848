"""With one row or very few columns, each element of the large operand is used about once.

Memory then sets the speed, so that operand is read in place: a row from each quarter at a time,
which makes four long streams. One row of C is a weighted sum of B's rows; a few columns of C are
dot products with A's rows.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gemmprof.toolbox import VECTOR_BYTES, Vectors

from .emit import I64, cases, loop, row_starts, smaller
from .packing import copy_block, whole_vectors
from .simd import VECTORS, at, helper, never_inline

SUMMED_ROWS = 4
DOT_ROWS, DOT_COLUMNS = 4, VECTORS


@helper
def row_product(a: Any, a_step: int, b: Any, ldb: int, c: Any, shape: Any, add: bool) -> None:
    """One row of A times B."""
    never_inline()
    _, N, K = shape
    if not add:
        for j in range(N):
            c[j] = 0
    apart = K // SUMMED_ROWS
    for k in range(apart):
        add_rows(at(a, k * a_step), apart * a_step, at(b, k * ldb), apart * ldb, c, SUMMED_ROWS, N)
    for k in range(apart * SUMMED_ROWS, K):
        add_rows(at(a, k * a_step), a_step, at(b, k * ldb), ldb, c, 1, N)


@helper
def dot_product(
    a: Any,
    lda: int,
    b: Any,
    ldb: int,
    c: Any,
    ldc: int,
    shape: Any,
    add: bool,
    copy: Any,
    b_step: int,
) -> None:
    """All rows of A times one block of B, whose columns are first copied as rows."""
    never_inline()
    rows, columns, depth = shape
    pitch = whole_vectors(b, depth)
    copy_block(copy, pitch, b, b_step, ldb, columns, depth)
    apart = (rows + DOT_ROWS - 1) // DOT_ROWS
    for top in range(apart):
        height = (rows - top + apart - 1) // apart
        sums = dot_tile(at(a, top * lda), apart * lda, copy, pitch, height, columns, depth)
        for j in range(columns):
            for i in range(min(height, DOT_ROWS)):  # a known bound, so LLVM leaves it scalar
                place, total = (top + i * apart) * ldc + j, sums[i * DOT_COLUMNS + j]
                c[place] = c[place] + total if add else total


@intrinsic
def add_rows(
    typing: Any, a: Any, a_step: Any, b: Any, ldb: Any, c: Any, rows: Any, columns: Any
) -> Any:
    """Add rows of b to c, each times its element of a. There are SUMMED_ROWS, or else one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        v = Vectors(builder, context.get_value_type(a.dtype))
        x, x_step, y, ldy, z, height, length = args
        for count in cases(builder, height, (SUMMED_ROWS, 1), lambda n: n):
            weights = [v.splat(builder.load(one)) for one in row_starts(builder, x, x_step, count)]
            starts = row_starts(builder, y, ldy, count)
            for j, mask in _along_row(v, y, length):
                row = [v.load(builder.gep(start, [j]), 0, mask) for start in starts]
                total = builder.fmul(weights[0], row[0])  # summed apart from c, it rounds less
                for weight, vector in zip(weights[1:], row[1:], strict=True):
                    total = v.fma(weight, vector, total)
                place = builder.gep(z, [j])
                v.store(builder.fadd(total, v.load(place, 0, mask)), place, 0, mask)

    index = types.intp
    return types.none(a, index, b, index, c, index, index), emit


@intrinsic
def dot_tile(
    typing: Any, a: Any, lda: Any, b: Any, ldb: Any, rows: Any, columns: Any, depth: Any
) -> Any:
    """a @ b.T, in an array of DOT_ROWS by DOT_COLUMNS on the caller's stack."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        v = Vectors(builder, context.get_value_type(a.dtype))
        x, ldx, y, ldy, height, width, length = args
        x_rows = row_starts(builder, x, ldx, DOT_ROWS, height)
        result = cgutils.alloca_once(builder, v.type.element, DOT_ROWS * DOT_COLUMNS)
        for count in cases(builder, width, (DOT_COLUMNS, 1), lambda _: 2):
            y_rows = row_starts(builder, y, ldy, count, width)
            pairs = [(i, j) for i in range(DOT_ROWS) for j in range(count)]
            sums = {pair: cgutils.alloca_once_value(builder, v.type(None)) for pair in pairs}
            for k, mask in _along_row(v, x, length):
                xs = [v.load(builder.gep(row, [k]), 0, mask) for row in x_rows]
                ys = [v.load(builder.gep(row, [k]), 0, mask) for row in y_rows]
                for (i, j), total in sums.items():
                    builder.store(v.fma(xs[i], ys[j], builder.load(total)), total)
            for (i, j), total in sums.items():
                place = builder.gep(result, [I64(i * DOT_COLUMNS + j)])
                builder.store(_sum_of_lanes(v, builder.load(total)), place)
        return result

    index = types.intp
    return a(a, index, b, index, index, index, index), emit


def _along_row(v: Vectors, row: Any, length: Any) -> Iterator[tuple[Any, Any]]:
    """Emit the caller's loop body for each vector of a row, with its offset and mask.

    A short first vector aligns the rest, because a load that spans two lines costs as two.
    """
    builder = v.builder
    gap = builder.and_(builder.neg(builder.ptrtoint(row, I64)), I64(VECTOR_BYTES - 1))
    head = smaller(builder, builder.udiv(gap, I64(v.itemsize)), length)
    tail = builder.and_(builder.sub(length, head), I64(v.lanes - 1))
    end = builder.sub(length, tail)
    with builder.if_then(builder.icmp_signed(">", head, I64(0))):
        yield I64(0), v.first(head)
    with loop(builder, head, end, v.lanes) as offset:
        yield offset, None
    with builder.if_then(builder.icmp_signed(">", tail, I64(0))):
        yield end, v.first(tail)


def _sum_of_lanes(v: Vectors, vector: Any) -> Any:
    element, name = v.type.element, f"llvm.vector.reduce.fadd.v{v.lanes}f{v.itemsize * 8}"
    signature = ir.FunctionType(element, [element, v.type])
    function = cgutils.get_or_insert_function(v.builder.module, signature, name)
    return v.builder.call(function, [element(-0.0), vector], fastmath=["reassoc"])
