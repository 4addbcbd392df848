"""Turn block counts and the cache model's totals into lines, operands and counters."""

from collections import Counter as Tally

import numpy as np

from ...compiler.instrument import Program, Site
from ...compiler.llvm_text import Place
from ...core.problem import Problem
from ...core.profile import LineCounts, Simulation, Traffic
from ...core.run import Counter
from . import cache_kernel as k
from .cache_model import CacheModel
from .strides import strides_by_line

OPERANDS = ("A", "B", "C", "other")
MAIN_COUNTERS = [
    "L1-dcache-loads",
    "L1-dcache-load-misses",
    "L2-loads",
    "L2-load-misses",
    "LLC-loads",
    "LLC-load-misses",
    "fp-ops",
]


def simulation(program: Program, model: CacheModel) -> Simulation:
    lines: dict[Place, LineCounts] = {}
    opaque = set()
    for (block, place), tally in program.tallies.items():
        if not (runs := int(model.counters[block])):
            continue
        line = lines.setdefault(place, LineCounts(*place))
        for name, each in tally.items():
            if name.startswith("opaque "):
                opaque.add("BLAS" if "_xx" in name else name.removeprefix("opaque "))
            elif name.startswith("float"):
                line.flops[name] = line.flops.get(name, 0) + runs * each
            else:
                setattr(line, name, getattr(line, name) + runs * each)

    operands: dict[str, Traffic] = {}
    totals = model.totals()
    for index, site in enumerate(program.sites):
        if model.counters[site.block]:
            line = lines[site.place]
            for name, traffic in _site_traffic(site, totals[index], model).items():
                for into in (line.operands, operands):
                    into.setdefault(name, Traffic()).add(traffic)
                line.traffic.add(traffic)
    usual = [OPERANDS[n] for n in totals[:, :, k.ACCESSES].argmax(axis=1)]
    for (place, name), stride in strides_by_line(program.sites, usual, model).items():
        if place in lines:
            lines[place].strides[name] = stride
    return Simulation(
        caches=model.caches,
        lines=[lines[place] for place in sorted(lines)],
        operands=dict(sorted(operands.items())),
        opaque=sorted(opaque),
        share_of_sets=model.share_of_sets,
        share_of_call=model.share_of_call,
        errors=model.errors(),
    )


def _site_traffic(site: Site, totals: np.ndarray, model: CacheModel) -> dict[str, Traffic]:
    """A site's exact counts, shared among the operands that it was seen to touch."""
    runs = int(model.counters[site.block])
    moved = runs * site.size if site.counter is None else int(model.counters[site.counter])
    accesses = -(-moved // site.unit) if site.unit else runs
    seen = totals[:, k.ACCESSES] if totals[:, k.ACCESSES].any() else totals[:, k.MISSES]
    shares = seen / seen.sum() if seen.any() else np.eye(len(OPERANDS))[-1]
    levels = [cache.name for cache in model.caches[:-1]]
    found = {}
    for name, share, row in zip(OPERANDS, shares.tolist(), totals.tolist(), strict=True):
        if share or any(row):
            misses = dict(zip(levels, row[k.MISSES :], strict=False)) | {"TLB": row[k.TLB_MISSES]}
            found[name] = Traffic(
                loads=0 if site.store else accesses * share,
                stores=accesses * share if site.store else 0,
                bytes=moved * share,
                misses=misses,
                store_misses=dict(misses) if site.store else {},
                written_back=dict(zip(levels, row[k.WRITTEN :], strict=False)),
            )
    return found


def counters(result: Simulation, problem: Problem) -> dict[str, Counter]:
    flops: Tally[str] = Tally()
    for line in result.lines:
        flops.update(line.flops)
    if result.opaque and flops.total() < problem.flops / 4:
        reason = f"the kernel's work is in an opaque call ({', '.join(result.opaque)})"
        return dict.fromkeys(MAIN_COUNTERS, Counter.missing(reason))

    total = Traffic()
    for traffic in result.operands.values():
        total.add(traffic)
    partial = f"without the work in {', '.join(result.opaque)}" if result.opaque else None

    def counted(value: float) -> Counter:
        return Counter(round(value), "counted", partial)

    levels = [cache.name for cache in result.caches[:-1]]

    def simulated(value: float, level: str) -> Counter:
        if result.is_too_rough(level):
            reason = f"a part of the call had too few misses in {level} to scale; try --no-sample"
            return Counter.missing(reason)
        return Counter(round(value), "simulated", partial, error=result.errors.get(level))

    found = {"L1-dcache-loads": counted(total.loads), "L1-dcache-stores": counted(total.stores)}
    names = [("L1-dcache", 0), *[("L2", 1)] * (len(levels) > 1), ("LLC", len(levels) - 1)]
    load_misses = {
        level: count - total.store_misses.get(level, 0) for level, count in total.misses.items()
    }
    for name, index in names:
        level = levels[index]
        if index:
            found[f"{name}-loads"] = simulated(
                load_misses.get(levels[index - 1], 0), levels[index - 1]
            )
        found[f"{name}-load-misses"] = simulated(load_misses.get(level, 0), level)
        found[f"{name}-store-misses"] = simulated(total.store_misses.get(level, 0), level)
    found["dTLB-load-misses"] = simulated(load_misses.get("TLB", 0), "TLB")
    found["dTLB-store-misses"] = simulated(total.store_misses.get("TLB", 0), "TLB")
    found["L1-bytes"] = counted(total.bytes)
    for level, outer in zip(levels, [*levels[1:], "DRAM"], strict=True):
        moved = total.misses.get(level, 0) + total.written_back.get(level, 0)
        found[f"{outer}-bytes"] = simulated(moved * result.caches[0].line, level)
    found["branches"] = counted(sum(line.branches for line in result.lines))
    found["llvm-instructions"] = counted(sum(line.instructions for line in result.lines))
    found["fp-ops"] = counted(flops.total())
    return found | {f"fp-ops-{kind}": counted(count) for kind, count in flops.most_common()}
