"""The grid and block of a GPU kernel."""

import math

from ..core.errors import InputError
from ..core.kernel import Dims
from ..csyntax.threads import MOST_THREADS as MOST_THREADS
from ..csyntax.threads import ThreadUse
from .base import Binding
from .stack import LaunchHints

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
    if (found := binding.convention.launch) and not found.covers:
        own_grid, block, _ = binding.kernel.function.own_launch(found.site, binding)
        if not (own_grid and block):
            raise InputError(f"Its own launch has no blocks at {problem}.", "Choose larger sizes.")
        extent = tuple(g * b for g, b in zip(own_grid, (*block, 1, 1), strict=False))
    elif found:
        block = settings.block or found.block
        extent = tuple(g * b for g, b in zip(found.grid(problem), (*found.block, 1), strict=False))
    if declared:
        grid, own = ((d,) if isinstance(d, int) else d for d in declared(problem, binding.params))
        block = settings.block or own
        extent = tuple(g * b for g, b in zip(grid, (*own, 1, 1), strict=False))
    grid = settings.grid or tuple(-(-e // b) for e, b in zip(extent, (*block, 1, 1), strict=False))
    check_launch(grid, block)
    return tuple(grid), tuple(block)


def hints_from(use: ThreadUse) -> LaunchHints:
    """For a kernel in CUDA C or OpenCL C."""
    axes = max(use.block_axes, use.grid_axes)
    if required := use.required_block:
        return LaunchHints(axes, (*required, 1)[:axes])
    if use.block_axes == 2 and (tile := use.shared_tile):
        each = use.divisors_of(tile[0])
        is_plain = tile[1] and not (use.reads_third_axis or each)
        return LaunchHints(2, (tile[0], tile[0]), certain=is_plain, elements_each=each)
    certain = axes == 2 and use.suits_any_block and not use.reads_third_axis
    return LaunchHints(axes, (256,) if axes == 1 else None, certain, may_stride=use.reads_grid_size)


def local_bytes(binding: Binding, block: Dims) -> int:
    """For an OpenCL `__local` argument: a tile of C, or for a row of work-items a column of B."""
    launch, problem = binding.convention.launch, binding.problem
    elements = max(math.prod(block), math.prod(launch.tile) if launch else 0)
    elements = elements if len(block) > 1 else max(elements, problem.K)
    return binding.settings.dynamic_shared or elements * problem.format.itemsize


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
