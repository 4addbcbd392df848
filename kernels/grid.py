"""Launch arithmetic shared by the GPU kernels."""

from typing import Any, NamedTuple

from gemmprof import Param, Problem
from gemmprof.toolbox import Dims, Params


def blocks(size: int, block: int) -> int:
    """How many blocks cover `size`."""
    return -(-size // block)


class Division(NamedTuple):
    """The tiles that fill whole waves are one job each. Each of the rest is cut along K."""

    whole: int
    rest: int
    splits: int

    @classmethod
    def of(cls, tiles: int, splits: int, wave: int) -> "Division":
        """A `wave` is as many jobs as the GPU holds at once."""
        rest = tiles % wave if splits > 1 else 0
        return cls(tiles - rest, rest, splits)

    @property
    def parts(self) -> int:
        return self.rest * self.splits

    @property
    def jobs(self) -> int:
        return self.whole + self.parts


def square_tiles(problem: Problem, params: Params) -> tuple[Dims, Dims]:
    """A thread an element in blocks of TILE by TILE: x over columns, y rows and z the batch."""
    tile = int(params["TILE"])
    return (blocks(problem.N, tile), blocks(problem.M, tile), problem.batch), (tile, tile, 1)


# What the kernels that launch that way declare.
SQUARE_TILES: dict[str, Any] = {
    "launch": square_tiles,
    "params": {"TILE": Param(space=(8, 16, 32), minimum=1)},
    "dtypes": ("float32", "float64"),
    "overwrites": True,
    "contiguous": True,
    "batched": True,
}
