"""How the tuned kernels reach a matrix of any layout: by the copy engine, or through pointers.

The copy engine takes a tensor descriptor, which needs adjacent elements along one axis and lines
that start on 16-byte boundaries. `Strided` has no such need.
"""

# mypy: disable-error-code="no-untyped-def"

import math
import sys
from functools import lru_cache
from typing import Any, NamedTuple

import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from ..grid import blocks

VECTOR_BYTES, SECTOR_BYTES, LINE_BYTES = 16, 32, 128
MANY_USES = 3072


class Strided(NamedTuple):
    start: Any
    down: int
    across: int
    # How many elements along a column, or along a row, one instruction can move.
    COLUMN_RUN: Any
    ROW_RUN: Any
    IS_HUGE: Any  # its offsets need 64 bits, and so twice the registers


def is_by_columns(matrix: Any) -> bool:
    return bool(matrix.stride(0) == 1 and (matrix.stride(1) != 1 or matrix.shape[1] == 1))


def strided(matrix: Any, is_padded: bool = False) -> Strided:
    """Where it is from `padded`, a run may reach past the end of a line."""
    steps, start = matrix.stride(), matrix.data_ptr() % VECTOR_BYTES
    hints = _hints(matrix.shape, steps, start, matrix.element_size(), is_padded)
    return Strided(matrix, *steps, *hints)


@lru_cache(1024)
def _hints(
    shape: tuple[int, int], steps: tuple[int, int], start: int, size: int, is_padded: bool
) -> tuple[Any, ...]:
    """A run is the most adjacent elements that always start on a boundary of their own size."""

    def run(step: int, pitch: int, length: int) -> int:
        lengths = (start, pitch * size, 0 if is_padded else length * size)
        return math.gcd(VECTOR_BYTES, *lengths) // size if step == 1 else 1

    (rows, columns), (down, across) = shape, steps
    is_huge = rows * down + columns * across >= 1 << 31
    return tuple(map(tl.constexpr, (run(down, across, rows), run(across, down, columns), is_huge)))


def has_aligned_rows(matrix: Any, unit: int = VECTOR_BYTES) -> bool:
    pitch = matrix.stride(0) * matrix.element_size()
    is_dense = matrix.stride(1) == 1 and matrix.stride(0) >= matrix.shape[1]
    return bool(is_dense and (matrix.data_ptr() | pitch) % unit == 0)


def scratch(like: Any, shape: tuple[int, ...], dtype: str) -> Any:
    """Memory on the device of `like`. Compiling for `dump` needs no PyTorch."""
    return like.new_empty(shape, dtype=getattr(sys.modules.get("torch"), dtype, dtype))


def padded(like: Any, rows: int, columns: int, dtype: str, itemsize: int) -> Any:
    """A new matrix whose rows start on cache lines."""
    pitch = blocks(columns * itemsize, LINE_BYTES) * LINE_BYTES // itemsize
    return scratch(like, (rows, pitch), dtype).narrow(1, 0, columns)


def by_aligned_rows(matrix: Any, unit: int = VECTOR_BYTES) -> Any:
    """The matrix if the copy engine can read its rows, and otherwise a copy of which it can."""
    if has_aligned_rows(matrix, unit):
        return matrix
    (rows, columns), dtype = matrix.shape, str(matrix.dtype).removeprefix("torch.")
    copy = padded(matrix, rows, columns, dtype, matrix.element_size())
    height, width = (64, 64) if is_by_columns(matrix) or columns < 256 else (16, 256)
    grid = (blocks(rows, height) * blocks(columns, width),)
    copy_matrix[grid](
        strided(matrix), strided(copy, True), rows, columns, height, width, num_warps=8
    )
    return copy


def described(matrix: Any, height: int, width: int, uses: int = 1) -> tuple[TensorDescriptor, bool]:
    """A descriptor for blocks of that size, and whether it is of the transposed matrix.

    Lines that start inside a sector of L2 are slow, so many `uses` of each element repay a copy.
    """
    unit = SECTOR_BYTES if uses >= MANY_USES else VECTOR_BYTES
    if is_by_columns(matrix):
        return TensorDescriptor.from_tensor(by_aligned_rows(matrix.T, unit), [width, height]), True
    return TensorDescriptor.from_tensor(by_aligned_rows(matrix, unit), [height, width]), False


def writable(matrix: Any, height: int, width: int) -> TensorDescriptor | Strided:
    if has_aligned_rows(matrix) and matrix.shape[1] * matrix.element_size() % VECTOR_BYTES == 0:
        return TensorDescriptor.from_tensor(matrix, [height, width])
    return strided(matrix)


@triton.jit
def places(matrix, top, left, rows, columns, HEIGHT: tl.constexpr, WIDTH: tl.constexpr):
    """A block's addresses, and which of them lie inside the matrix."""
    # Rounding to whole runs tells the compiler how wide a load can be.
    down = matrix.down // matrix.ROW_RUN * matrix.ROW_RUN
    columns = tl.cdiv(columns, matrix.ROW_RUN) * matrix.ROW_RUN
    across = matrix.across // matrix.COLUMN_RUN * matrix.COLUMN_RUN
    rows = tl.cdiv(rows, matrix.COLUMN_RUN) * matrix.COLUMN_RUN
    i, j = tl.arange(0, HEIGHT)[:, None], tl.arange(0, WIDTH)[None, :]
    corner = matrix.start + tl.cast(top, tl.int64) * down + tl.cast(left, tl.int64) * across
    if matrix.IS_HUGE:
        i, j = i.to(tl.int64), j.to(tl.int64)
    return corner + (i * down + j * across), (i < rows - top) & (j < columns - left)


@triton.jit
def load(
    matrix, top, left, rows, columns,
    HEIGHT: tl.constexpr, WIDTH: tl.constexpr, FLIPPED: tl.constexpr = False,
):  # fmt: skip
    """A block, with zeros past the edges."""
    if not isinstance(matrix, tl.tensor_descriptor):
        addresses, inside = places(matrix, top, left, rows, columns, HEIGHT, WIDTH)
        block = tl.load(addresses, inside, 0.0)
    elif FLIPPED:
        block = matrix.load([left, top]).T
    else:
        block = matrix.load([top, left])
    return block


@triton.jit
def store(matrix, top, left, rows, columns, block):
    if isinstance(matrix, tl.tensor_descriptor):
        matrix.store([top, left], block.to(matrix.dtype))
    else:
        addresses, inside = places(matrix, top, left, rows, columns, block.shape[0], block.shape[1])
        tl.store(addresses, block, inside)


@triton.jit
def store_in_halves(matrix, top, left, rows, columns, block):
    """A half needs less shared memory on its way out, which leaves room for another stage."""
    HALF: tl.constexpr = block.shape[1] // 2
    first, second = tl.split(tl.permute(tl.reshape(block, (block.shape[0], 2, HALF)), (0, 2, 1)))
    store(matrix, top, left, rows, columns, first)
    store(matrix, top, left + HALF, rows, columns, second)


@triton.jit(do_not_specialize=["rows", "columns"])
def copy_matrix(source, target, rows, columns, HEIGHT: tl.constexpr, WIDTH: tl.constexpr):
    across = tl.cdiv(columns, WIDTH)
    top, left = tl.program_id(0) // across * HEIGHT, tl.program_id(0) % across * WIDTH
    store(target, top, left, rows, columns, load(source, top, left, rows, columns, HEIGHT, WIDTH))
