"""Speed-ups with intervals, and verdicts."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..core import units
from ..core.document import Document
from ..core.run import Run
from ..core.stats import median_interval
from ..core.waiting import Waited, spoils_ratio

# Code and data placement alone move a kernel's speed by this much, however long it is timed.
NEGLIGIBLE = 0.02
# Runs made at different times also differ by what the machine was doing, which neither's samples
# can show. Their interval is widened by this.
DRIFT = 0.03
# Two processes get different memory, which favours one of them through all the rounds.
PLACEMENT = 0.04
NARROW = 0.10  # an interval that reaches further than this from 1 does not show "same"
MOVED = 0.10
# Too small or too irregular to mean anything.
QUIET_COUNTERS = ("page-faults", "context-switches", "task-clock", "cpu-clock")
MORE_SAMPLES = (
    "Take more samples (a larger --budget or --reps, or more rows), or quieten the machine"
)
ONE_SAMPLE = "One sample gives no interval. Raise --reps."
COLUMNS = (
    *("baseline", "candidate", "problem", "baseline_threads", "candidate_threads", "baseline_s"),
    *("candidate_s", "speedup", "ci95_low", "ci95_high", "verdict", "conclusive", "within_limit"),
    *("method", "doubt"),
)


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
    speedup: float | None  # None where a busy machine spoils it
    ci95: tuple[float, float] | None  # None also where a run has no samples
    verdict: str  # faster, slower or same
    problem: str | None
    baseline_s: float
    candidate_s: float
    method: str
    counters: list[Moved] = field(default_factory=list)
    # Under a gate, the interval lies on one side of the limit. Otherwise it shows a change, or is
    # narrow enough to show that there is none to speak of.
    conclusive: bool = True
    doubt: str | None = None  # why it is not conclusive, and what to do
    within_limit: bool | None = None  # under a gate: a greater slowdown is ruled out
    baseline_threads: int | None = None
    candidate_threads: int | None = None

    @property
    def in_words(self) -> str:
        """The verdict for people, to whom a wide interval must not read as "same"."""
        if self.verdict != "same":
            return self.verdict
        if not self.conclusive:
            return "inconclusive"
        if self.ci95 and not _is_narrow(*self.ci95):
            return "within the limit"
        return "same"


@dataclass
class Failure:
    """A point that could not be compared, and that fails a gate."""

    kernel: str
    problem: str | None
    status: str  # one of `run.FAILED`, or skipped, missing, less-accurate or in-doubt
    detail: str  # a sentence


@dataclass(kw_only=True)
class Comparisons(Document):
    ROWS = "comparisons"

    comparisons: list[Comparison]
    runs: list[Run] = field(repr=False)
    failed: bool = False  # a kernel was wrong, or the gate failed
    gate: str | None = None
    warnings: list[str] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)

    def _table(self) -> tuple[list[str], list[dict[str, Any]]]:
        """The failures are rows too, with their status for a verdict."""
        rows = [
            vars(one) | dict(zip(("ci95_low", "ci95_high"), one.ci95 or (), strict=False))
            for one in self.comparisons
        ]
        rows += [
            {"candidate": one.kernel, "problem": one.problem, "verdict": one.status}
            | {"doubt": one.detail}
            for one in self.failures
        ]
        return list(COLUMNS), rows


def compare(
    baseline: Run,
    candidate: Run,
    names: tuple[str, str],
    rounds: tuple[Sequence[float], Sequence[float]] | None = None,
    in_one_process: bool = True,
    *,
    heats: Sequence[int] = (),
    limit: float | None = None,
) -> Comparison:
    """With `rounds`, the runs were timed in turn and are compared round by round.

    `heats` counts the rounds of each start of the processes, if there were several. `limit` is the
    share of its time by which a gate lets the candidate be slower.
    """
    assert baseline.time and candidate.time
    work = candidate.flops / baseline.flops if candidate.flops and baseline.flops else 1.0
    times = baseline.time.median_s, candidate.time.median_s
    if rounds:
        found = _in_turn(work, rounds, in_one_process, heats or [len(rounds[0])])
        if len(heats) > 1:
            times = statistics.median(rounds[0]), statistics.median(rounds[1])
    else:
        found = _apart(work, baseline, candidate)
    result = Comparison(
        *names,
        speedup=found.speedup,
        ci95=found.interval,
        verdict="same",
        problem=str(candidate.problem) if candidate.problem else None,
        baseline_s=times[0],
        candidate_s=times[1],
        method=found.method,
        counters=_moved(baseline, candidate),
        baseline_threads=baseline.threads,
        candidate_threads=candidate.threads,
    )
    if is_spoiled(baseline, candidate):
        result.speedup, result.ci95, result.doubt = None, None, _busy(baseline, candidate)
    elif not found.interval and (rounds or any(map(_is_one_sample, (baseline, candidate)))):
        result.verdict, result.doubt = found.verdict, ONE_SAMPLE
    else:
        result.verdict, result.doubt = found.verdict, _doubt(found, limit)
    result.conclusive = result.doubt is None
    if limit is not None:
        result.within_limit = result.conclusive and found.bounds[0] >= 1 / (1 + limit)
    return result


def is_spoiled(baseline: Run, candidate: Run) -> bool:
    return spoils_ratio(*(Waited(run.cpu_wait, run.threads) for run in (baseline, candidate)))


@dataclass
class _Estimate:
    speedup: float
    interval: tuple[float, float] | None
    method: str
    allowance: float = 0.0  # the part of the interval that no number of samples removes
    remedy: str = ""  # for when that part is too much

    @property
    def bounds(self) -> tuple[float, float]:
        return self.interval or (self.speedup / (1 + DRIFT), self.speedup * (1 + DRIFT))

    @property
    def verdict(self) -> str:
        low, high = self.bounds
        if abs(math.log(self.speedup)) <= NEGLIGIBLE or low <= 1 <= high:
            return "same"
        return "faster" if self.speedup > 1 else "slower"


def _in_turn(
    work: float,
    rounds: tuple[Sequence[float], Sequence[float]],
    in_one_process: bool,
    heats: Sequence[int],
) -> _Estimate:
    ratios = [work * old / new for old, new in zip(*rounds, strict=True)]
    method = f"interleaved, {len(ratios)} rounds"
    found = _Estimate(statistics.median(ratios), median_interval(ratios), method)
    if not in_one_process:
        # Each heat draws its placement anew, and counts by its share of the rounds.
        found.allowance = PLACEMENT * math.hypot(*heats) / sum(heats)
        found.interval = found.interval and _widened(found.speedup, found.interval, found.allowance)
        found.method += ", in two processes"
        found.remedy = (
            f"Two processes can differ by {units.percent(found.allowance)} for their memory alone. "
            "Put both kernels in one file"
        )
        if len(heats) == 1:
            found.remedy += ", leave out --reps so that they are started several times"
    if len(heats) > 1:
        found.method += f", over {len(heats)} starts"
    return found


def _apart(work: float, baseline: Run, candidate: Run) -> _Estimate:
    assert baseline.time and candidate.time
    speedup = work * baseline.time.median_s / candidate.time.median_s
    remedy = (
        f"Separate runs can differ by {units.percent(DRIFT)} however many samples they have. "
        "Compare the kernels themselves, with --kernel twice"
    )
    found = _Estimate(speedup, None, "separate runs", DRIFT, remedy)
    intervals = [one for one in (baseline.time.ci95_s, candidate.time.ci95_s) if one]
    if intervals and not any(map(_is_one_sample, (baseline, candidate))):
        spread = math.exp(math.hypot(*(math.log(high / low) / 2 for low, high in intervals), DRIFT))
        found.interval = speedup / spread, speedup * spread
    return found


def _is_one_sample(run: Run) -> bool:
    """A table's one time may be an average of many, and is taken at its word; this is not."""
    return bool(run.time and len(run.time.samples_s) == 1)


def _is_narrow(low: float, high: float) -> bool:
    return low >= 1 / (1 + NARROW) and high <= 1 + NARROW


def _doubt(found: _Estimate, limit: float | None) -> str | None:
    low, high = found.bounds
    if limit is None:
        if found.verdict != "same" or _is_narrow(low, high):
            return None
        return f"The interval is too wide to tell. {MORE_SAMPLES}."
    least = 1 / (1 + limit)
    if low >= least or high < least:
        return None
    margin = abs(math.log(found.speedup / least))
    remedy = MORE_SAMPLES
    if math.log(high / low) / 2 < 2 * found.allowance and margin <= found.allowance:
        remedy = f"{found.remedy}, or raise the limit"
    elif margin < NEGLIGIBLE and math.log(high / low) / 2 < NEGLIGIBLE:
        remedy = "It is too near the limit for timing to settle, so raise the limit"
    return f"It may take up to {units.percent(1 / low - 1)} longer. {remedy}."


def _busy(baseline: Run, candidate: Run) -> str:
    old, new = (units.percent(run.cpu_wait or 0) for run in (baseline, candidate))
    return (
        f"The machine was busy: the baseline waited for a CPU for {old} of its time and the "
        f"candidate for {new}, so there is no speed-up to give. Measure again when it is quiet, or "
        "on fewer --threads."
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
        if any(one.source == "hardware" and one.reason for one in (old, new)):
            continue  # it covers only part of the time, such as that on one kind of core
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
    if any(
        run.time and not (run.time.ci95_s or run.time.samples_s) for run in (baseline, candidate)
    ):
        found.append(
            f"A run has one time and no samples, so it is taken to be right within {DRIFT:.0%}. "
            "Repeat its row to show its noise."
        )
    return found
