"""Add up perf's rows, over intervals, CPUs, PMUs and modifiers, into one counter an event."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ..core.events import SOFTWARE_EVENTS, canonical
from ..core.run import Counter, Source

SECONDS = {"msec": 1e-3, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
CLOCKS = ("task-clock", "cpu-clock")  # in nanoseconds where they have no unit
_HYBRID = re.compile(r"(cpu_core|cpu_atom|cpu_lowpower|cpu|armv\d\w*|apple_\w+)/([\w.:-]+)/(\w*)")


@dataclass
class Count:
    event: str
    value: float | None
    unit: str
    time: float | None  # the end of its interval
    where: str
    running: float
    reason: str | None


def split_event(event: str) -> tuple[str, str, str]:
    """`cpu_core/cycles/u` as its name, PMU and privilege levels."""
    pmu = ""
    if hybrid := _HYBRID.fullmatch(event):
        pmu, event = hybrid[1], f"{hybrid[2]}:{hybrid[3]}".rstrip(":")
    marks = re.search(r"(?::|(?<=/))([ukhIGHpPSDWebUK]+)$", event)
    levels = "".join(level for level in "ukh" if marks and level in marks[1].lower())
    return canonical(event[: marks.start()] if marks else event), pmu, levels or "ukh"


def counters_of(counts: Iterable[Count]) -> dict[str, Counter]:
    # By event, then levels, then interval and CPU, then PMU. An event listed twice counts once.
    tree: dict[str, dict[str, dict[object, dict[str, Count]]]] = {}
    for count in counts:
        name, pmu, levels = split_event(count.event)
        rows = tree.setdefault(name, {}).setdefault(levels, {})
        rows.setdefault((count.time, count.where), {}).setdefault(pmu, count)
    return {name: _total(name, by_levels) for name, by_levels in tree.items()}


def _total(name: str, by_levels: dict[str, dict[object, dict[str, Count]]]) -> Counter:
    total, shares, covered, reason = 0.0, [], set[str](), None
    for levels in sorted(by_levels, key=len, reverse=True):
        if covered & set(levels):  # `cycles` already holds `cycles:u`
            continue
        for by_pmu in by_levels[levels].values():
            counted = [count for count in by_pmu.values() if count.value is not None]
            reason = reason or next((c.reason for c in by_pmu.values() if c.reason), None)
            if not counted:
                continue
            # perf scales each PMU of a hybrid CPU as if the program had always run there.
            weights = [count.running or 1.0 for count in counted]
            shares.append(min(1.0, sum(weights)))
            scale = SECONDS.get(counted[0].unit, 1e-9 if name in CLOCKS else 1)
            pairs = zip(counted, weights, strict=True)
            total += scale * sum((c.value or 0) * (weight / shares[-1]) for c, weight in pairs)
            covered |= set(levels)
    if not shares:
        return Counter(None, "unavailable", f"perf says {reason or 'nothing'}", "process")
    running = sum(shares) / len(shares)
    source: Source = "software" if name in SOFTWARE_EVENTS or ":" in name else "hardware"
    value = round(total) if total > 1e6 or total.is_integer() else total
    return Counter(value, source, None, "process", running if running < 0.999 else None)
