"""The CUDA intrinsics: raw pointers, asynchronous copies, and fully unrolled register tiles.

A local array stays in registers only while every index is a constant, and numba.cuda has no
`#pragma unroll`, so the large loops are unrolled here. Nothing else in the ladder touches LLVM.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from llvmlite import ir
from numba.cuda import cgutils, types
from numba.cuda.extending import intrinsic

I32 = ir.IntType(32)
COLUMN_STRIDE = 32  # a warp is 4 by 8 lanes, and a lane owns a run of 4 in every 32 columns
LOW_TILE = 2  # rows of a thread; it then waits for memory, and has time for a more accurate sum


@intrinsic
def pointer(typing: Any, array: Any) -> Any:
    """The address of a C-contiguous array's first element."""
    if array.layout != "C":
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic
def at(typing: Any, base: Any, offset: Any) -> Any:
    """The pointer `offset` elements past `base`."""
    return base(base, offset), lambda _, builder, __, args: builder.gep(args[0], [args[1]])


def copier(size: int, asynchronous: bool) -> Any:
    """Starts a copy of `size` bytes from global to shared memory.

    From compute capability 8.0 that is `cp.async`, which needs no registers and does not block.
    Older GPUs get a plain load and store.
    """

    @intrinsic
    def start(typing: Any, target: Any, source: Any, inside: Any) -> Any:
        """Copy if `inside`; otherwise read nothing and write zeros."""

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            if asynchronous:
                shared = builder.addrspacecast(args[0], args[0].type.pointee.as_pointer(3))
                _assembly(
                    builder,
                    f"cp.async.{'cg' if size == 16 else 'ca'}.shared.global [$0], [$1], "
                    f"{size}, $2;",
                    "r,l,r",
                    builder.ptrtoint(shared, I32),
                    builder.ptrtoint(args[1], ir.IntType(64)),
                    builder.select(args[2], I32(size), I32(0)),
                )
                return
            words = ir.VectorType(I32, size // 4)
            to, origin = (builder.bitcast(arg, words.as_pointer()) for arg in args[:2])
            with builder.if_else(args[2]) as (copy, clear):
                with copy:
                    builder.store(builder.load(origin, align=size), to, align=size)
                with clear:
                    builder.store(words(None), to, align=size)

        return types.none(target, source, types.boolean), emit

    return start


def instruction(text: str, needed: bool) -> Any:
    """One PTX instruction with no operands, such as those that commit and await copies."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if needed:
            _assembly(builder, text, "~{memory}")

    return intrinsic(lambda typing: (types.none(), emit))


class TileOps(NamedTuple):
    multiply: Any
    share: Any
    collect: Any
    write: Any


def tile_ops(
    tm: int, tn: int, depth: int, lda: int, ldb: int, flipped: bool, aligned: bool, step: int = 1
) -> TileOps:
    """The unrolled operations on a thread's `tm` by `tn` accumulators.

    A is read in runs of four along k, or if it is stored `flipped`, along its rows. The four
    columns of a run of B are `step` apart in C.
    """
    row_of = [i // 4 * 16 + i % 4 if flipped else 4 * i for i in range(tm)]

    @intrinsic
    def multiply(typing: Any, sums: Any, a: Any, b: Any) -> Any:
        """Add the product of `depth` columns of a and rows of b, both in shared memory."""

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            def run(base: Any, offset: int) -> list[Any]:
                return _load4(builder, builder.gep(base, [I32(offset)]))

            cells = _cells(builder, args[0], tm * tn)
            before = [builder.load(cell) for cell in cells]
            from_zero = tm <= LOW_TILE
            totals = [value.type(0) if from_zero else value for value in before]
            for k in range(depth):
                if flipped:
                    column = [x for row in row_of[::4] for x in run(args[1], k * lda + row)]
                else:
                    if k % 4 == 0:
                        rows = [run(args[1], row * lda + k) for row in row_of]
                    column = [values[k % 4] for values in rows]
                runs = [run(args[2], k * ldb + j * COLUMN_STRIDE) for j in range(tn // 4)]
                for i, j in _serpentine(tm, tn):
                    cell = i * tn + j
                    totals[cell] = _fma(builder, column[i], runs[j // 4][j % 4], totals[cell])
            for old, total, cell in zip(before, totals, cells, strict=True):
                builder.store(builder.fadd(old, total) if from_zero else total, cell)

        return types.none(sums, a, b), emit

    def exchange(add: bool) -> Any:
        @intrinsic
        def move(typing: Any, sums: Any, slot: Any, stride: Any) -> Any:
            """Put the accumulators in shared memory, or add those that are there."""

            def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
                cells = _cells(builder, args[0], tm * tn)
                for first in range(0, tm * tn, 4):
                    group = cells[first : first + 4]
                    place = builder.gep(args[1], [builder.mul(args[2], I32(first))])
                    if not add:
                        _store4(builder, _read_out(builder, group), place)
                        continue
                    for cell, value in zip(group, _load4(builder, place), strict=True):
                        builder.store(builder.fadd(builder.load(cell), value), cell)

            return types.none(sums, slot, types.int32), emit

        return move

    @intrinsic
    def write(typing: Any, sums: Any, c: Any, ldc: Any, rows: Any, columns: Any) -> Any:
        """Store the accumulators that fall within `rows` and `columns` of `c`."""

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            cells, width = _cells(builder, args[0], tm * tn), 4 if aligned else 1
            for i, j in product(range(tm), range(0, tn, width)):
                row, column = row_of[i], j // 4 * COLUMN_STRIDE + j % 4 * step
                inside = builder.and_(
                    builder.icmp_signed(">", args[3], I32(row)),
                    builder.icmp_signed(">", args[4], I32(column)),
                )
                with builder.if_then(inside):
                    start = builder.gep(args[1], [builder.mul(args[2], args[2].type(row))])
                    place = builder.gep(start, [I32(column)])
                    values = _read_out(builder, cells[i * tn + j :][:width])
                    if aligned:
                        _store4(builder, values, place)
                    else:
                        builder.store(values[0], place)

        return types.none(sums, c, types.int64, types.int32, types.int32), emit

    return TileOps(multiply, exchange(add=False), exchange(add=True), write)


def _serpentine(rows: int, columns: int) -> Iterator[tuple[int, int]]:
    """Each multiply shares an operand with the one before, which the register cache then holds."""
    for i in range(rows):
        for j in range(columns):
            yield i, columns - 1 - j if i % 2 else j


def _cells(builder: Any, base: Any, count: int) -> list[Any]:
    return [builder.gep(base, [I32(index)]) for index in range(count)]


def _read_out(builder: Any, cells: list[Any]) -> list[Any]:
    """Copies of accumulators, made by adding 0 so that the compiler cannot drop them.

    A vector store needs consecutive registers. Were those the accumulators themselves, each would
    share a register bank with its element of B, and every multiply-add would stall.
    """
    return [builder.fadd(value, value.type(0)) for value in map(builder.load, cells)]


def _assembly(builder: Any, text: str, constraints: str, *args: Any) -> None:
    signature = ir.FunctionType(ir.VoidType(), [arg.type for arg in args])
    builder.asm(signature, text, constraints, args, side_effect=True)


def _vectors(builder: Any, address: Any) -> Iterator[tuple[Any, int]]:
    """Four elements as 128-bit vectors: one of floats, or two of doubles."""
    element = address.type.pointee
    lanes = 4 if isinstance(element, ir.FloatType) else 2
    first = builder.bitcast(address, ir.VectorType(element, lanes).as_pointer())
    for index in range(4 // lanes):
        yield builder.gep(first, [I32(index)]), lanes


def _load4(builder: Any, address: Any) -> list[Any]:
    loaded = [(builder.load(place, align=16), lanes) for place, lanes in _vectors(builder, address)]
    return [builder.extract_element(v, I32(lane)) for v, lanes in loaded for lane in range(lanes)]


def _store4(builder: Any, values: list[Any], address: Any) -> None:
    remaining = iter(values)
    for place, lanes in _vectors(builder, address):
        vector = place.type.pointee(ir.Undefined)
        for lane in range(lanes):
            vector = builder.insert_element(vector, next(remaining), I32(lane))
        builder.store(vector, place, align=16)


def _fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    name = "llvm.fma.f32" if isinstance(a.type, ir.FloatType) else "llvm.fma.f64"
    signature = ir.FunctionType(a.type, [a.type] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), [a, b, c])
