"""The CPU intrinsics: raw pointers, prefetch, and a tile product held in vector registers.

Numba's auto-vectoriser cannot keep a two-dimensional tile in registers, so these emit LLVM vector
instructions directly. Nothing else in the CPU ladder touches LLVM.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gemmprof.toolbox import VECTOR_BYTES, Vectors

# The register tile, in rows by vectors. It needs rows * vectors accumulators, a register for each
# vector of B and one for the element of A: 29 of AVX-512's 32 registers, and 15 of AVX2's 16.
ROWS, VECTORS = (6, 4) if VECTOR_BYTES == 64 else (6, 2)
PANEL_BYTES = VECTORS * VECTOR_BYTES
LINE_BYTES = 64

I32, I64 = ir.IntType(32), ir.IntType(64)


@intrinsic
def pointer(typing: Any, array: Any) -> Any:
    """The address of an array's first element. The caller keeps the array alive."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic
def at(typing: Any, base: Any, offset: Any) -> Any:
    """The pointer `offset` elements past `base`."""
    return base(base, types.intp), lambda _, builder, __, args: builder.gep(args[0], [args[1]])


@intrinsic
def lanes_in(typing: Any, base: Any, size: Any) -> Any:
    """How many of `base`'s elements fit in `size` bytes."""
    itemsize = I64(base.dtype.bitwidth // 8)
    return types.intp(base, types.intp), lambda _, builder, __, args: builder.udiv(
        args[1], itemsize
    )


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Ask for a line in L2 ahead of its use. This never faults."""
    return types.none(address), lambda _, builder, __, args: _prefetch(builder, args[0], 2)


@intrinsic
def copy_panel_row(typing: Any, target: Any, source: Any) -> Any:
    """Copy PANEL_BYTES."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        v = Vectors(builder, context.get_value_type(target.dtype))
        for index in range(VECTORS):
            v.store(v.load(args[1], index), args[0], index)

    return types.none(target, source), emit


@intrinsic
def tile_product(
    typing: Any, a: Any, lda: Any, b: Any, ldb: Any, c: Any, ldc: Any, shape: Any, add: Any
) -> Any:
    """c = a @ b, or c += a @ b, for the first rows of a tile; returns how many rows it did.

    `shape` is (rows, columns, depth, ahead), with at most one panel of columns. Rows of b are read
    in whole vectors, and prefetched `ahead` elements on; nothing of c beyond `columns` is touched.
    """
    if not a == b == c:
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        v = Vectors(builder, context.get_value_type(a.dtype))
        rows, columns, depth, ahead = cgutils.unpack_tuple(builder, args[6])
        done = cgutils.alloca_once(builder, I64)
        for height in _cases(builder, rows, (ROWS, 4, 2, 1), lambda n: n):
            builder.store(I64(height), done)
            widths = range(VECTORS, 0, -1)
            for width in _cases(builder, columns, widths, lambda n: (n - 1) * v.lanes + 1):
                sums = _accumulate(v, args[:6], depth, ahead, (height, width))
                _write(v, sums, args[4], args[5], columns, args[7])
        return builder.load(done)

    index = types.intp
    return index(a, index, b, index, c, index, types.UniTuple(index, 4), types.boolean), emit


def _cases(
    builder: Any, value: Any, sizes: Sequence[int], least: Callable[[int], int]
) -> Iterator[int]:
    """Emit the caller's loop body once a size; it runs for the first that `value` reaches."""
    end = builder.append_basic_block("end")
    for size in sizes[:-1]:
        with builder.if_then(builder.icmp_signed(">=", value, I64(least(size)))):
            yield size
            builder.branch(end)
    yield sizes[-1]
    builder.branch(end)
    builder.position_at_end(end)


@contextmanager
def _loop(builder: Any, count: Any) -> Iterator[Any]:
    """A counted loop that LLVM must leave rolled: unrolled, it hoists loads until sums spill."""
    with cgutils.for_range_slice(builder, I64(0), count, I64(1)) as (index, _):
        yield index
        latch = builder.block
    module = builder.module
    hint = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
    loop_id = ir.values.MDValue(module, [], name=str(len(module.metadata)))
    loop_id.operands = (loop_id, hint)
    latch.terminator.set_metadata("llvm.loop", loop_id)


def _accumulate(
    v: Vectors, operands: Any, depth: Any, ahead: Any, tile: tuple[int, int]
) -> list[list[Any]]:
    """The k loop: each step adds a column of a times a row of b to the accumulators."""
    builder, (a, lda, b, ldb, c, ldc), (height, width) = v.builder, operands, tile
    zero = v.type(None)
    sums = [[cgutils.alloca_once_value(builder, zero) for _ in range(width)] for _ in range(height)]
    a_rows = [
        _hidden(builder, builder.gep(a, [builder.mul(lda, I64(row))])) for row in range(height)
    ]
    lines = range(0, width * v.lanes, v.lanes * LINE_BYTES // VECTOR_BYTES)
    for row in range(height):  # C arrives while the loop runs
        for offset in (*lines, width * v.lanes - 1):
            start = builder.mul(ldc, I64(row))
            _prefetch(builder, builder.gep(c, [builder.add(start, I64(offset))]), 3)

    with _loop(builder, depth) as k:
        b_row = builder.gep(b, [builder.mul(k, ldb)])
        coming = builder.gep(b_row, [ahead])
        for offset in lines:
            _prefetch(builder, builder.gep(coming, [I64(offset)]), 3)
        b_vectors = [v.load(b_row, index) for index in range(width)]
        for a_row, row_sums in zip(a_rows, sums, strict=True):
            element = v.splat(builder.load(builder.gep(a_row, [k])))
            for vector, total in zip(b_vectors, row_sums, strict=True):
                builder.store(v.fma(element, vector, builder.load(total)), total)
    return sums


def _write(v: Vectors, sums: list[list[Any]], c: Any, ldc: Any, columns: Any, add: Any) -> None:
    """Move the accumulators to C. Only a tile that ends inside a vector pays for masks."""
    builder, last = v.builder, len(sums[0]) - 1
    live = builder.sub(columns, I64(last * v.lanes))
    places = [
        (total, builder.gep(c, [builder.mul(ldc, I64(row))]), index)
        for row, row_sums in enumerate(sums)
        for index, total in enumerate(row_sums)
    ]
    with builder.if_else(builder.icmp_signed(">=", live, I64(v.lanes))) as branches:
        for branch, partial in zip(branches, (False, True), strict=True):
            with branch:
                masks = {last: v.first(live)} if partial else {}
                with builder.if_then(add):
                    for total, c_row, index in places:
                        old = v.load(c_row, index, masks.get(index))
                        builder.store(builder.fadd(builder.load(total), old), total)
                for total, c_row, index in places:
                    v.store(builder.load(total), c_row, index, masks.get(index))


def _hidden(builder: Any, address: Any) -> Any:
    """The same address, in a register of its own: LLVM would recompute it at every step."""
    kind = address.type
    return builder.asm(ir.FunctionType(kind, [kind]), "", "=r,0", [address], side_effect=False)


def _prefetch(builder: Any, address: Any, locality: int) -> None:
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, I32, I32, I32])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    address = builder.bitcast(address, cgutils.voidptr_t)
    builder.call(function, [address, I32(0), I32(locality), I32(1)])
