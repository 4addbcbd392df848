"""Loops, branches and hints in LLVM IR, from which the intrinsics of `packed` are built."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils

I32, I64 = ir.IntType(32), ir.IntType(64)
TO_L1, TO_L2 = 3, 2  # what LLVM calls a prefetch's locality


def cases(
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
def loop(builder: Any, start: Any, stop: Any, step: int = 1) -> Iterator[Any]:
    """A counted loop that LLVM must leave rolled: unrolled, it hoists loads until sums spill."""
    with cgutils.for_range_slice(builder, start, stop, I64(step)) as (index, _):
        yield index
        latch = builder.block
    module = builder.module
    hint = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
    loop_id = ir.values.MDValue(module, [], name=str(len(module.metadata)))
    loop_id.operands = (loop_id, hint)
    latch.terminator.set_metadata("llvm.loop", loop_id)


def smaller(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.icmp_signed("<", x, y), x, y)


def row_starts(builder: Any, base: Any, pitch: Any, count: int, rows: Any = None) -> list[Any]:
    """The addresses of `count` rows. Where only `rows` exist, the last stands in for the rest."""
    numbers = [I64(row) for row in range(count)]
    if rows is not None:
        last = builder.sub(rows, I64(1))
        numbers = [smaller(builder, number, last) for number in numbers]
    return [builder.gep(base, [builder.mul(pitch, number)]) for number in numbers]


def hidden(builder: Any, address: Any) -> Any:
    """The same address, in a register of its own: LLVM would recompute it at every step."""
    kind = address.type
    return builder.asm(ir.FunctionType(kind, [kind]), "", "=r,0", [address], side_effect=False)


def fetch(builder: Any, address: Any, level: int) -> None:
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, I32, I32, I32])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    address = builder.bitcast(address, cgutils.voidptr_t)
    builder.call(function, [address, I32(0), I32(level), I32(1)])
