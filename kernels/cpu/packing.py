"""Copy a block of any strides into rows of whole vectors, which the micro-kernel reads in order."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gemmprof.toolbox import VECTOR_BYTES, Vectors

from .emit import I32, I64, row_starts
from .simd import PANEL_BYTES, at, copy_panel_row, helper, lanes_in, never_inline, prefetch


@intrinsic
def copy_vector(typing: Any, target: Any, source: Any, count: Any) -> Any:
    """Fill one vector with up to `count` elements, and zeros after them."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        v = Vectors(builder, context.get_value_type(target.dtype))
        v.store(v.load(args[1], 0, v.first(args[2])), args[0], 0)

    return types.none(target, source, types.intp), emit


@intrinsic
def transpose_square(
    typing: Any, target: Any, pitch: Any, source: Any, step: Any, count: Any
) -> Any:
    """Load a vector from each of `count` columns, `step` apart, and store them as rows.

    Each round exchanges the off-diagonal quarters of squares half as large as the last round's.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        v = Vectors(builder, context.get_value_type(target.dtype))
        lanes, order = range(v.lanes), ir.VectorType(I32, v.lanes)
        rows = [
            v.load(start, 0) for start in row_starts(builder, args[2], args[3], v.lanes, args[4])
        ]
        half = v.lanes
        while half := half // 2:
            lefts = [n - half + v.lanes if n & half else n for n in lanes]
            rights = [n + half for n in lefts]
            for top in (n for n in lanes if not n & half):
                pair = rows[top], rows[top + half]
                rows[top] = builder.shuffle_vector(*pair, order(lefts))
                rows[top + half] = builder.shuffle_vector(*pair, order(rights))
        for number, row in enumerate(rows):
            v.store(row, builder.gep(args[0], [builder.mul(args[1], I64(number))]), 0)

    return types.none(target, types.intp, source, types.intp, types.intp), emit


@helper
def whole_vectors(x: Any, count: int) -> Any:
    lanes = lanes_in(x, VECTOR_BYTES)
    return (count + lanes - 1) // lanes * lanes


@helper
def copy_block(
    target: Any, pitch: int, x: Any, ldx: int, step: int, rows: int, columns: int
) -> None:
    """Copy to rows that are `pitch` apart. Each is padded to whole vectors."""
    never_inline()
    lanes, done = lanes_in(x, VECTOR_BYTES), 0
    if ldx == 1 and step != 1:
        done = rows // lanes * lanes
        for j in range(0, columns, lanes):
            for i in range(0, done, lanes):
                square = at(x, i + j * step)
                transpose_square(at(target, i * pitch + j), pitch, square, step, columns - j)
    for i in range(done, rows):
        for j in range(0, columns, lanes):
            vector, source = at(target, i * pitch + j), at(x, i * ldx + j * step)
            copy_vector(vector, source, columns - j if step == 1 else 0)
            if step != 1:
                for lane in range(min(lanes, columns - j)):
                    vector[lane] = source[lane * step]


@helper
def pack(
    panels: Any, b: Any, ldb: int, depth: int, first: int, columns: int, step: int = 1
) -> None:
    """Copy columns `first` onward of a block of B into panels, padding the last."""
    never_inline()
    width = lanes_in(b, PANEL_BYTES)
    whole = first
    if step == 1:
        whole = columns // width * width
        for k0 in range(0, depth, 4):  # four rows together fill whole runs of each panel
            for j in range(first, whole, width):
                for k in range(k0, min(k0 + 4, depth)):
                    prefetch(at(b, (k + 4) * ldb + j))
                    copy_panel_row(at(panels, (j - first) * depth + k * width), at(b, k * ldb + j))
    for j in range(whole, columns, width):
        panel = at(panels, (j - first) * depth)
        copy_block(panel, width, at(b, j * step), ldb, step, depth, min(width, columns - j))
