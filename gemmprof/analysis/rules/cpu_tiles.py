"""Tiles that do not suit the caches or the vector loop."""

import ast
from collections.abc import Iterator

from ...core import units
from ...core.evidence import Finding, Place
from ..context import Context

SHORT_RUN = 16  # multiply-adds: too few to repay entering a vector loop


def _tiles(c: Context, place: Place) -> dict[str, int]:
    """The steps of the loops around a line, outermost first."""
    constants, found = dict(c.evidence.constants), {}
    for step in (loop.step for loop in c.loops(place) if constants.get(loop.step, 0) > 1):
        found[step] = constants[step]
    for function in c.around(place, ast.FunctionDef):
        for node in ast.walk(function):
            match node:
                case ast.Assign([ast.Name(name)], ast.Constant(int(value))):
                    constants[name] = value
    for loop in c.around(place, ast.For):
        match loop.iter:
            case ast.Call(args=[_, _, ast.Name(name)]) if constants.get(name, 0) > 1:
                found[name] = constants[name]
            case ast.Call(args=[_, _, ast.Constant(int(value))]) if value > 1:
                found[f"the step on line {loop.lineno}"] = value
    return found


def _retile(c: Context, name: str, size: int) -> dict[str, object]:
    return {"params": {name: size}} if name in c.run.params else {}


def _fitting_tile(c: Context) -> int:
    """The largest power of two whose square fills at most half of L2."""
    assert c.run.simulation
    caches = c.run.simulation.caches[:-1]
    elements = caches[min(1, len(caches) - 1)].bytes // 2 // c.problem.format.itemsize
    return 1 << (elements.bit_length() - 1) // 2


def tile_too_large(c: Context) -> Iterator[Finding]:
    for counts in c.hot[:1]:
        tiles, misses = _tiles(c, counts.place), counts.traffic.misses
        if not tiles or "L2" not in misses:
            return
        name, fitting = list(tiles)[-1], _fitting_tile(c)
        area = min(tiles[name], c.problem.K) * min(tiles[name], c.problem.N)
        if (
            area > 1.5 * fitting**2
            and misses["L2"] > 0.5 * misses["L1"] > 0.005 * counts.traffic.accesses
        ):
            yield c.finding(
                "tile-too-large",
                counts.place,
                c.loop_share(counts.place) * 0.3,
                f"With {name} = {tiles[name]}, one tile is "
                f"{units.size(area * c.problem.format.itemsize)} "
                f"and does not stay in L2: {units.percent(misses['L2'] / misses['L1'])} of the "
                f"{units.count(misses['L1'])} L1 misses also miss there.",
                f"Lower {name} to about {fitting}.",
                **_retile(c, name, fitting),
            )


def tile_too_small(c: Context) -> Iterator[Finding]:
    for counts in c.hot[:1]:
        place, tiles = counts.place, _tiles(c, counts.place)
        length = c.evidence.run_lengths.get(place)
        if not tiles or length is None:
            return
        name = min(tiles, key=lambda name: abs(tiles[name] - length))
        if length <= SHORT_RUN and 4 * tiles[name] <= min(c.problem.N, c.problem.K):
            work = sum(one.instructions for one in c.counts.values()) / c.problem.flops
            yield c.finding(
                "tile-too-small",
                place,
                0.8,
                f"With {name} = {tiles[name]}, the innermost loop does {length:.0f} "
                "multiply-adds each "
                f"time that it starts; the kernel runs {units.figure(work)} instructions an "
                "operation.",
                f"Raise {name} to about {min(128, _fitting_tile(c))}.",
                **_retile(c, name, min(128, _fitting_tile(c))),
            )
