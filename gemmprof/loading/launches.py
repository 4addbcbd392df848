"""The launch shapes worth trying for a bare GPU kernel."""

import math

from ..backends.launch import DEFAULT_BLOCK, MOST_THREADS
from ..backends.stack import LaunchHints
from ..core.convention import Launch
from ..core.kernel import Dims
from ..core.problem import Problem
from .callsites import CallSite

OTHER_BLOCKS = (DEFAULT_BLOCK, (32, 32), (8, 8))
ELEMENTS_EACH = (2, 4, 8)  # the side of the square of C that one thread may compute
EXACT, GENEROUS = (("N", "M"), ("M", "N")), (("M|N", "M|N"), ("M|N|K", "M|N|K"))


def own_launch(hints: LaunchHints, sites: list[CallSite]) -> tuple[Dims, Dims] | None:
    """The file's own block and tile, where they suit what the kernel's code implies."""
    for block, tile in filter(None, (site.launch() for site in sites)):
        threads = block[: hints.axes]
        if len(tile) >= hints.axes and math.prod(threads) == math.prod(block) <= MOST_THREADS:
            return threads, tile[: hints.axes]
    return None


def launches(
    hints: LaunchHints, own: tuple[Dims, Dims] | None, given: Dims | None, problem: Problem
) -> list[Launch | None]:
    """The likeliest first. None stands for the default."""
    if hints.others is not None:
        return [None, *hints.others]
    block = given or hints.block or DEFAULT_BLOCK
    shapes = [own] if own and given in (None, own[0]) else []
    shapes += [] if given else tiles_shared_out(hints)  # first, since too many threads can crash it
    blocks = [block] if given or hints.axes == 1 else [block, *OTHER_BLOCKS]
    shapes += [(one, one) for one in blocks]
    if hints.axes == 2:
        shapes += [
            (one, (one[0] * each,) * 2)
            for each in ELEMENTS_EACH
            for one in dict.fromkeys(blocks[:2])
        ]
    if not (given or hints.certain):  # a block for each element
        shapes += [((1,) * hints.axes,) * 2, (block, (1,) * len(block))]
    found: list[Launch | None] = []
    for threads, tile in dict.fromkeys(shapes):
        covers: tuple[tuple[str, ...], ...] = (("M*N",), ("M",), ("N",))
        if not hints.may_stride:  # a thread for each row must not get one for each element
            covers = (*covers[1:], covers[0])
        if len(tile) > 1:
            # Blocks beyond the edge of C may still run the whole loop, so they are the last choice.
            covers = (
                GENEROUS[:1] + EXACT + GENEROUS[1:] if problem.M == problem.N else EXACT + GENEROUS
            )
        for cover in covers:
            launch = Launch(cover, threads, tile[: len(cover)])
            found.append(None if launch == default_launch(block) else launch)
    return found


def tiles_shared_out(hints: LaunchHints) -> list[tuple[Dims, Dims]]:
    """Blocks, with their tile, in which a thread stands for several elements along one axis."""
    x, y = hints.block if hints.block and hints.elements_each else (0, 0)
    blocks = [one for each in hints.elements_each for one in ((x // each, y), (x, y // each))]
    return [(block, (x, y)) for block in blocks]


def default_launch(block: Dims) -> Launch:
    """A thread an element. Either axis may run over the rows, so each covers both sides."""
    return Launch(GENEROUS[0] if len(block) > 1 else ("M*N",), block, block[:2])
