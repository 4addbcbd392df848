"""The grid and block of a GPU kernel."""

import math

from ..core.errors import InputError
from ..core.kernel import Dims
from ..core.problem import Problem
from .base import Binding

MOST_THREADS = 1024
BLOCK_LIMITS, GRID_LIMITS = (1024, 1024, 64), (2**31 - 1, 65535, 65535)
DEFAULT_BLOCK = (16, 16)


def launch_shape(binding: Binding, natural: Dims | None = None) -> tuple[Dims, Dims]:
    """(grid, block): from the flags, else the kernel's declaration, else one thread an element.

    `natural` is a block shape that the kernel's code implies.
    """
    problem, settings, declared = binding.problem, binding.settings, binding.kernel.spec.launch
    # Nothing says whether x runs over rows or columns, so by default both cover the longer side.
    extent: Dims = (max(problem.M, problem.N),) * 2
    block = settings.block or natural or DEFAULT_BLOCK
    if len(block) == 1 and not (natural and len(natural) > 1):
        extent = (problem.M * problem.N,)
    if declared:
        grid, own = ((d,) if isinstance(d, int) else d for d in declared(problem, binding.params))
        block = settings.block or own
        extent = tuple(g * b for g, b in zip(grid, (*own, 1, 1), strict=False))
    grid = settings.grid or tuple(-(-e // b) for e, b in zip(extent, (*block, 1, 1), strict=False))
    check_launch(grid, block)
    return tuple(grid), tuple(block)


def check_launch(grid: Dims, block: Dims) -> None:
    if math.prod(block) > MOST_THREADS or any(map(int.__gt__, block, BLOCK_LIMITS)):
        raise InputError(
            f"A block of {block} has {math.prod(block)} threads.",
            f"The limit is {MOST_THREADS} threads, with at most 64 in z. Try --block 16,16.",
        )
    if any(map(int.__gt__, grid, GRID_LIMITS)):
        raise InputError(
            f"A grid of {grid} is too large.",
            "The limit is 65535 blocks in y and z. Give --grid, or a larger --block.",
        )


def shape_argument(name: str, problem: Problem) -> int | None:
    """The value of a scalar argument with a customary name, for row-major operands."""
    M, N, K = problem.M, problem.N, problem.K
    lda = N if problem.op == "add" else K
    by_value = (
        (M, ("m", "ha", "rowsa", "arows", "numarows", "numcrows", "rows")),
        (N, ("n", "wb", "colsb", "bcols", "numbcolumns", "numccolumns", "cols", "width", "size")),
        (K, ("k", "wa", "colsa", "acols", "numacolumns", "numbrows")),
        (lda, ("lda", "strideam")),
        (N, ("ldb", "ldc", "stridebk", "stridecm")),
        (1, ("strideak", "stridebn", "stridecn", "alpha")),
        (0, ("beta",)),
    )
    plain = name.lower().replace("_", "")
    return next((value for value, names in by_value if plain in names), None)
