"""Occupancy of one launch: its limit, the nearest way past it, and its waves."""

import math
from dataclasses import dataclass, field, replace

from ..core import units
from ..core.document import Document
from ..core.gpu import Resources
from ..hardware import occupancy as rules
from ..hardware.gpu_table import ARCHITECTURES

BLOCK_SIZES = range(rules.WARP, rules.MOST_THREADS + 1, rules.WARP)


@dataclass
class Change:
    resource: str  # block, registers or shared
    value: int
    occupancy_pct: float


@dataclass
class LaunchOccupancy:
    cc: str
    threads: int
    registers: int
    shared_bytes: int  # static and dynamic
    kernel: str | None = None
    blocks: int | None = None
    multiprocessors: int | None = None
    occupancy_pct: float = 0.0
    blocks_per_sm: int = 0
    warps_per_sm: int = 0
    limiters: list[str] = field(default_factory=list)
    limits: dict[str, int] = field(default_factory=dict)  # the blocks that each resource allows
    changes: list[Change] = field(default_factory=list)  # the smallest first
    waves: float | None = None
    tail_pct: float | None = None  # how full the last wave is
    suggested_block: int | None = None
    suggested_grid: int | None = None  # the least that fills the GPU
    achieved_pct: float | None = None  # measured by ncu
    resources: Resources | None = None  # from ptxas
    source: str = "modelled"


@dataclass(kw_only=True)
class Occupancy(Document, LaunchOccupancy):
    """The first launch's figures, and all of the launches where there are several."""

    launches: list[LaunchOccupancy] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    picture: str | None = None


def calculate(launch: LaunchOccupancy) -> LaunchOccupancy:
    cc, threads, registers, shared = (
        launch.cc,
        launch.threads,
        launch.registers,
        launch.shared_bytes,
    )
    limits = rules.block_limits(cc, threads, registers, shared)
    blocks = min(limits.values())
    result = replace(
        launch,
        limits=limits,
        blocks_per_sm=blocks,
        warps_per_sm=blocks * -(-threads // rules.WARP),
        occupancy_pct=rules.percent(cc, threads, registers, shared),
        limiters=[name for name, limit in limits.items() if limit == blocks],
    )
    result.changes = _changes(result)
    # Of the best block sizes, the nearest to the present one; small ones leave schedulers idle.
    best = max(
        BLOCK_SIZES,
        key=lambda n: (rules.percent(cc, n, registers, shared), n >= 128, -abs(n - threads)),
    )
    if fitting := min(rules.block_limits(cc, best, registers, shared).values()):
        result.suggested_block = best
        result.suggested_grid = launch.multiprocessors and fitting * launch.multiprocessors
    if blocks and launch.blocks and launch.multiprocessors:
        result.waves = launch.blocks / (blocks * launch.multiprocessors)
        result.tail_pct = 100 * (result.waves - math.ceil(result.waves) + 1)
    return result


def curves(now: LaunchOccupancy) -> dict[str, list[tuple[int, float]]]:
    """Occupancy as each resource varies and the others stay."""
    cc, unit = now.cc, ARCHITECTURES[now.cc].shared_unit
    return {
        "block": [(n, rules.percent(cc, n, now.registers, now.shared_bytes)) for n in BLOCK_SIZES],
        "registers": [
            (n, rules.percent(cc, now.threads, n, now.shared_bytes))
            for n in range(1, rules.MOST_REGISTERS + 1)
        ],
        "shared": [
            (n, rules.percent(cc, now.threads, now.registers, n))
            for n in range(0, rules.most_shared(cc) + 1, unit)
        ],
    }


def _changes(now: LaunchOccupancy) -> list[Change]:
    present = {"block": now.threads, "registers": now.registers, "shared": now.shared_bytes}
    found = []
    for resource, curve in curves(now).items():
        better = [point for point in curve if point[1] > now.occupancy_pct]
        if better:
            found.append(
                Change(resource, *min(better, key=lambda p: (abs(p[0] - present[resource]), -p[1])))
            )
    return sorted(found, key=lambda c: abs(math.log((c.value + 1) / (present[c.resource] + 1))))


def describe_change(change: Change) -> str:
    what = {
        "block": f"{change.value} threads a block",
        "registers": f"{change.value} registers a thread",
        "shared": f"{units.size(change.value)} of shared memory",
    }
    return f"{what[change.resource]} would give {change.occupancy_pct:.3g}%"
