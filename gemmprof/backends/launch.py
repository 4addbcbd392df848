"""The grid and block of a GPU kernel."""

import math

from ..core.errors import InputError
from ..core.kernel import Dims
from .base import Binding

MOST_THREADS = 1024
BLOCK_LIMITS, GRID_LIMITS = (1024, 1024, 64), (2**31 - 1, 65535, 65535)
DEFAULT_BLOCK = (16, 16)


def launch_shape(binding: Binding, natural: Dims | None = None) -> tuple[Dims, Dims]:
    """(grid, block): from the flags, a declaration or the convention; else a thread an element.

    `natural` is a block shape that the kernel's code implies.
    """
    problem, settings, declared = binding.problem, binding.settings, binding.kernel.spec.launch
    # Nothing says whether x runs over rows or columns, so by default both cover the longer side.
    extent: Dims = (max(problem.M, problem.N),) * 2
    block = settings.block or natural or DEFAULT_BLOCK
    if len(block) == 1 and not (natural and len(natural) > 1):
        extent = (problem.M * problem.N,)
    if found := binding.convention.launch:
        block = settings.block or found.block
        extent = tuple(g * b for g, b in zip(found.grid(problem), (*found.block, 1), strict=False))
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
