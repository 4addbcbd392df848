"""Speed-ups with intervals, and verdicts."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..core.document import Document
from ..core.run import Run
from ..core.stats import median_interval

# Code and data placement alone move a kernel's speed by this much, however long it is timed.
NEGLIGIBLE = 0.02
# Runs made at different times also differ by what the machine was doing, which neither's samples
# can show. Their interval is widened by this.
DRIFT = 0.03
# Two processes get different memory, which favours one of them through all the rounds.
PLACEMENT = 0.04
MOVED = 0.10
# Too small or too irregular to mean anything.
QUIET_COUNTERS = ("page-faults", "context-switches", "task-clock", "cpu-clock")


@dataclass
class Moved:
    counter: str
    baseline: float
    candidate: float
    source: str


@dataclass
class Comparison:
    baseline: str
    candidate: str
    speedup: float
    ci95: tuple[float, float] | None  # None where a run has no samples
    verdict: str  # faster, slower or same
    problem: str | None
    baseline_s: float
    candidate_s: float
    method: str
    counters: list[Moved] = field(default_factory=list)


@dataclass(kw_only=True)
class Comparisons(Document):
    ROWS = "comparisons"

    comparisons: list[Comparison]
    runs: list[Run] = field(repr=False)
    failed: bool = False  # a kernel was wrong, or the gate failed
    gate: str | None = None
    warnings: list[str] = field(default_factory=list)


def compare(
    baseline: Run,
    candidate: Run,
    names: tuple[str, str],
    rounds: tuple[Sequence[float], Sequence[float]] | None = None,
    in_one_process: bool = True,
) -> Comparison:
    """With `rounds`, the runs were timed in turn and are compared round by round."""
    assert baseline.time and candidate.time
    work = candidate.flops / baseline.flops if candidate.flops and baseline.flops else 1.0
    if rounds:
        ratios = [work * old / new for old, new in zip(*rounds, strict=True)]
        speedup, interval = statistics.median(ratios), median_interval(ratios)
        method = f"interleaved, {len(ratios)} rounds"
        if not in_one_process:
            method += ", in two processes"
            interval = interval and _widened(speedup, interval, PLACEMENT)
    else:
        speedup, interval = work * baseline.time.median_s / candidate.time.median_s, None
        method = "separate runs"
        if baseline.time.ci95_s and candidate.time.ci95_s:
            spreads = [
                math.log(high / low) / 2
                for low, high in (baseline.time.ci95_s, candidate.time.ci95_s)
            ]
            spread = math.exp(math.hypot(*spreads, DRIFT))
            interval = speedup / spread, speedup * spread
    low, high = interval or (speedup / (1 + DRIFT), speedup * (1 + DRIFT))
    verdict = "same"
    if abs(math.log(speedup)) > NEGLIGIBLE and not low <= 1 <= high:
        verdict = "faster" if speedup > 1 else "slower"
    return Comparison(
        *names,
        speedup=speedup,
        ci95=interval,
        verdict=verdict,
        problem=str(candidate.problem) if candidate.problem else None,
        baseline_s=baseline.time.median_s,
        candidate_s=candidate.time.median_s,
        method=method,
        counters=_moved(baseline, candidate),
    )


def _widened(centre: float, interval: tuple[float, float], by: float) -> tuple[float, float]:
    below, above = (math.hypot(math.log(end / centre), by) for end in interval)
    return centre / math.exp(below), centre * math.exp(above)


def _moved(baseline: Run, candidate: Run) -> list[Moved]:
    moved = []
    for name, old in baseline.counters.items():
        new = candidate.counters.get(name)
        if not new or old.value is None or new.value is None or name in QUIET_COUNTERS:
            continue
        noise = MOVED + (old.error or 0) + (new.error or 0)
        alike = (old.source, old.scope) == (new.source, new.scope)
        if alike and abs(new.value - old.value) > noise * max(old.value, new.value):
            moved.append(Moved(name, old.value, new.value, new.source))
    return sorted(moved, key=lambda m: min(m.baseline, m.candidate) / max(m.baseline, m.candidate))


def differences(baseline: Run, candidate: Run) -> list[str]:
    """What makes two runs less comparable than they look."""
    found = []
    a, b = baseline.machine, candidate.machine
    for part in ("cpu", "gpu"):
        old, new = getattr(a, part), getattr(b, part)
        if old and new and old.name != new.name:
            found.append(f"The machines differ: {old.name} and {new.name}.")
    if not found and a.host != b.host:
        found.append(f"The machines may differ: {a.host or 'unknown'} and {b.host or 'unknown'}.")
    pairs = {"problem": (baseline.problem, candidate.problem)}
    settings = {
        name: (baseline.settings.get(name), candidate.settings.get(name))
        for name in ("cold", "pin", "vectorize", "fastmath", "boundscheck", "opt")
    }
    both = {name: (a.versions[name], b.versions[name]) for name in a.versions if name in b.versions}
    threads = (
        {"thread count": (baseline.threads, candidate.threads)}
        if baseline.threads and candidate.threads
        else {}
    )
    for name, (old, new) in {**pairs, **threads, **settings, **both}.items():
        if old != new:
            shown = ["default" if value is None else value for value in (old, new)]
            found.append(f"The runs differ in {name}: {shown[0]} and {shown[1]}.")
    if not all(run.time and run.time.ci95_s for run in (baseline, candidate)):
        found.append(
            f"A run has one time and no samples, so no interval; under {DRIFT:.0%} counts "
            "as the same."
        )
    return found
