"""Faults that belong to one line of a GPU kernel."""

from collections.abc import Iterator

from ...core import units
from ...core.evidence import Finding, Place
from ..context import Context


def _by_line(c: Context, metric: str) -> dict[Place, float]:
    found: dict[Place, float] = {}
    for line in (line for launch in c.run.launches for line in launch.lines):
        if value := line.metrics.get(metric):
            found[line.file, line.line] = found.get((line.file, line.line), 0) + value
    return found


def _worst_excess(c: Context, metric: str) -> tuple[Place, float, float] | None:
    """The line that wastes the most, how many times the ideal it needs, and its share of all."""
    actual, ideal = _by_line(c, metric), _by_line(c, f"{metric}-ideal")
    waste = {place: actual[place] - ideal[place] for place in actual if place in ideal}
    if not waste:
        return None
    place = max(waste, key=waste.__getitem__)
    return place, actual[place] / ideal[place], waste[place] / sum(actual.values())


def uncoalesced(c: Context) -> Iterator[Finding]:
    if (worst := _worst_excess(c, "global-sectors")) and worst[1] >= 1.8 and worst[2] > 0.3:
        place, times, share = worst
        yield c.finding(
            "uncoalesced",
            place,
            share,
            f"Its global accesses touch {units.figure(times)} times the sectors that they need; "
            f"{units.percent(share)} of the kernel's sectors are wasted here.",
            f"Let threadIdx.x run along {c.worded('the last index', 'contiguous memory')}, "
            "so that a warp reads neighbouring "
            f"elements{c.worded(': `j, i = cuda.grid(2)`', '')}.",
        )


def bank_conflict(c: Context) -> Iterator[Finding]:
    if (worst := _worst_excess(c, "shared-wavefronts")) and worst[1] >= 1.8 and worst[2] > 0.3:
        place, times, share = worst
        yield c.finding(
            "bank-conflict",
            place,
            share * 0.9,
            f"Its shared-memory accesses take {units.figure(times)} times the passes that "
            "they need, "
            "because threads of a warp meet in one bank.",
            "Index the last dimension of the shared array with threadIdx.x, or pad its rows by one "
            f"element: `{c.worded('(T, T + 1)', 'tile[T][T + 1]')}`.",
        )


def register_spill(c: Context) -> Iterator[Finding]:
    launch, by_line = c.run.occupancy, _by_line(c, "local-sectors")
    local = sum(by_line.values())
    other = sum(_by_line(c, "global-sectors").values())
    if (local > 0.05 * other) if c.run.launches else (launch and launch.local_bytes):
        size = (
            f"{launch.local_bytes} bytes a thread"
            if launch and launch.local_bytes
            else "Some values"
        )
        measured = (
            f", and make {units.percent(local / (local + other))} of its memory traffic"
            if local
            else ""
        )
        yield c.finding(
            "register-spill",
            max(by_line, key=by_line.__getitem__, default=c.hottest),
            0.8 * local / (local + other) if local else 0.3,
            f"{size} live in local memory instead of registers{measured}.",
            "Index local arrays only in short loops of constant length, keep fewer values alive, "
            f"or {c.worded('raise `max_registers`', 'loosen `__launch_bounds__`')}.",
        )


def mixed_precision(c: Context) -> Iterator[Finding]:
    wide = c.evidence.wide_lines
    if c.problem.dtype == "float32" and wide:
        place = max(wide, key=lambda place: (c.shares.get(place, 0), wide[place]))
        yield c.finding(
            "mixed-precision",
            place,
            0.4 * (c.loop_share(place) if c.shares else 1),
            f"The operands are float32, but this line compiles to {wide[place]} float64 "
            "instructions.",
            c.widen_advice(place),
        )
