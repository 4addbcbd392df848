"""A run: everything known about one kernel on one problem."""

import json
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from .convention import Convention
from .document import Document
from .gpu import GpuActivity, KernelProfile, RunOccupancy, Transfers
from .kernel import Params, Value, describe
from .machine import Ceilings, Machine
from .problem import Problem
from .profile import Simulation, Transfer
from .rows import LEADING, SETTING, SOURCE_SUFFIX
from .stats import median_interval

Source = Literal["hardware", "software", "counted", "simulated", "modelled", "unavailable"]
SOURCES = get_args(Source)
WarningKind = Literal[
    "noise",  # the samples are few, spread or drifting
    "threads",
    "library",  # the comparison with it is missing or flattering
    "convention",
    "peak",
    "gpu",  # it is shared or throttled
    "missing",  # something could not be measured
    "assumed-dtype",
    "whole-process",
    "busy",  # other programs kept it waiting for a CPU
    "shapes",  # it fails on other shapes than the one measured
    "assumed",  # a unit, size or operation that a file leaves open
    "inconsistent",  # a file's own figures disagree
]
NCU_CLOCK, NSYS_CLOCK = "ncu", "nsys"
IN_DOUBT = "It is not clear whether"  # begins the warning on a table's row that may have failed
FAILED = ("wrong", "invalid", "crashed", "timeout")


@dataclass(frozen=True)
class Counter:
    """A figure for one call of the kernel, unless `scope` says that it covers a whole process."""

    value: float | None
    source: Source
    reason: str | None = None
    scope: Literal["call", "process"] = "call"
    running: float | None = None  # below 1: multiplexed, and scaled up from this share of the time
    error: float | None = None  # relative sampling error to expect, at 95%
    # Where it is no plain count: seconds, bytes, joules, percent, or a file's own word.
    unit: str | None = None
    levels: str | None = None  # "user" or "kernel", where it leaves out other privilege levels

    @classmethod
    def missing(cls, reason: str) -> "Counter":
        return cls(None, "unavailable", reason)


@dataclass
class Verification:
    passed: bool | None  # None: never checked, as for an imported run
    error: float | None = None  # largest difference over the size of a typical element
    tolerance: float | None = None
    method: str | None = None
    detail: str | None = None  # where and how a wrong result differs


@dataclass
class Timing:
    median_s: float
    min_s: float | None = None
    ci95_s: tuple[float, float] | None = None
    samples_s: list[float] = field(default_factory=list)
    calls_per_sample: int = 1
    clock: str | None = None
    # What `median_s` holds. A file may give only a mean, or the time of a single call.
    statistic: Literal["median", "mean", "single"] = "median"

    @classmethod
    def of(cls, samples: list[float], calls: int = 1, clock: str | None = None) -> "Timing":
        interval = median_interval(samples)
        return cls(statistics.median(samples), min(samples), interval, samples, calls, clock)


@dataclass
class Baseline:
    """The vendor library on the same problem and threads, timed in turn with the kernel."""

    kernel: str
    median_s: float
    gflops: float | None  # unknown where the operations are
    ratio: float  # the kernel's speed over the library's


@dataclass
class Build:
    """How a kernel in C, C++ or CUDA C++ was compiled."""

    compiler: str  # with its version
    flags: str
    further_files: list[str] = field(default_factory=list)


@dataclass
class InProgram:
    """The recorded calls that a run replays."""

    file: str
    line: int
    call_s: float  # their mean
    differences: list[str] = field(default_factory=list)  # between the run's calls and those


@dataclass(kw_only=True)
class Run(Document):
    kernel: str
    backend: str | None = None
    problem: Problem | None = None
    params: Params = field(default_factory=dict)
    threads: int | None = None
    flops: int | None = None
    verification: Verification = field(default_factory=lambda: Verification(None))
    time: Timing | None = None
    compile_s: float | None = None
    gflops: float | None = None
    counters: dict[str, Counter] = field(default_factory=dict)
    machine: Machine = field(default_factory=Machine)
    warnings: list[str] = field(default_factory=list)

    # ok, wrong, or invalid for a timing that cannot be believed. In a study it may also be crashed,
    # timeout, skipped or planned, with the cause in `error`.
    status: str = "ok"
    error: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # those that are not the default
    source_hash: str | None = None
    created: str | None = None
    point: str | None = None  # which point of a study it is
    imported_from: str | None = None
    tuned: bool = False
    least_bytes: int | None = None  # inputs read once and the result written once
    # Where it does other work than is counted: the format, and operations for each one counted.
    work: tuple[str, float] | None = None
    baseline: Baseline | None = None
    ceilings: Ceilings | None = None
    peak_share: float | None = None
    simulation: Simulation | None = None
    occupancy: RunOccupancy | None = None
    transfers: Transfers | None = None
    activity: GpuActivity | None = None
    launches: list[KernelProfile] = field(default_factory=list)
    convention: Convention | None = None  # how it was called
    warning_kinds: dict[str, str] = field(default_factory=dict)  # by the warning's text
    # The share of a typical sample for which other programs kept a thread waiting for a CPU.
    cpu_wait: float | None = None
    # A hash of each of the user's files that the kernel loaded, by its path from `source_folder`.
    source_files: dict[str, str] | None = None
    source_folder: str | None = None
    git_commit: str | None = None  # of the repository that holds the kernel's file
    git_dirty: bool | None = None  # that file differs from the commit, or is not in it
    code_from_cache: str | None = None  # all or part; `compile_s` includes loading it
    build: Build | None = None
    in_program: InProgram | None = None
    flops_source: str | None = None  # for an operation that a reference defines
    traffic: dict[str, Transfer] = field(default_factory=dict)  # simulated, by the serving level
    # A table's further columns that are no settings, such as a spread or a row's number.
    observed: dict[str, Value] = field(default_factory=dict)

    def refuse(self, status: Literal["wrong", "invalid"], verdict: Verification) -> None:
        self.status, self.verification = status, verdict
        self.error = verdict.detail if status == "invalid" else None

    @property
    def failure(self) -> str:
        """Why it has no speed, as a sentence."""
        verb = {"wrong": "is wrong", "invalid": "has an invalid timing", "timeout": "timed out"}
        what = verb.get(self.status, "crashed" if self.status == "crashed" else f"is {self.status}")
        return f"{self.kernel} {what}: {self.error or self.verification.detail or 'no cause given'}"

    def warn(self, kind: WarningKind, text: str) -> None:
        self.warnings.append(text)
        self.warning_kinds[text] = kind

    def warnings_except(self, *kinds: WarningKind) -> list[str]:
        return [text for text in self.warnings if self.warning_kinds.get(text) not in kinds]

    def withdraw(self, kind: WarningKind) -> None:
        self.warnings = self.warnings_except(kind)
        self.warning_kinds = {k: v for k, v in self.warning_kinds.items() if v != kind}

    def counter(self, name: str) -> float | None:
        found = self.counters.get(name)
        return found.value if found else None

    def set_problem(self, problem: Problem) -> None:
        self.problem, self.flops, self.least_bytes = problem, problem.flops, problem.bytes

    def set_time(self, time: Timing) -> None:
        self.time = time
        self.gflops = self.flops / time.median_s / 1e9 if self.flops else None

    def to_pandas(self) -> Any:
        return Runs(runs=[self]).to_pandas()

    def _table(self) -> tuple[list[str], Iterable[dict[str, Any]]]:
        return Runs(runs=[self])._table()

    @property
    def never_loaded(self) -> bool:
        """It is a study's record that the kernel crashed or hung while it was being loaded."""
        return bool(self.point) and self.status in FAILED and self.backend is None

    @property
    def replayed(self) -> bool:
        """Its time is from ncu, which can place it on a roofline but is not its speed."""
        return self.time is not None and self.time.clock == NCU_CLOCK

    @property
    def label(self) -> str:
        return f"{self.kernel} {describe(self.params)}".rstrip()


@dataclass(kw_only=True)
class Runs(Document):
    """What `import` and `sweep` give."""

    runs: list[Run]
    warnings: list[str] = field(default_factory=list)

    def to_pandas(self) -> Any:
        import pandas

        names, rows = self._table()
        return pandas.DataFrame(list(rows), columns=names)

    def _table(self) -> tuple[list[str], Iterable[dict[str, Any]]]:
        """The columns, with settings before measurements, and the rows, made one by one."""
        kinds = {
            (
                *run.params,
                "",
                *run.settings,
                "",
                *run.observed,
                "",
                *run.counters,
                run.time and run.time.statistic,
            ): run
            for run in self.runs
        }
        names = dict.fromkeys(name for run in kinds.values() for name in _row(run))
        params = {name for run in kinds.values() for name in run.params}
        settings = [name for name in names if name.removeprefix("param.") in params]
        settings += [name for name in names if name.startswith(SETTING)]
        return list(dict.fromkeys([*LEADING, *settings, *names])), map(_row, self.runs)


_BLANK: dict[str, Any] = dict.fromkeys(LEADING)
_OTHER_TITLES = {"m", "n", "k", "size", "name", "reps", "time", "statistic"}


def _row(run: Run) -> dict[str, Any]:
    problem, time = vars(run.problem) if run.problem else {}, run.time
    low, high = (time and time.ci95_s) or (None, None)
    cells = {
        **_BLANK,
        **problem,
        "kernel": run.kernel,
        "backend": run.backend,
        "threads": run.threads,
        "vectorize": run.settings.get("vectorize"),
        "status": run.status,
        "verified": run.verification.passed,
        "median_s": time and time.median_s,
        "min_s": time and time.min_s,
        "ci95_low_s": low,
        "ci95_high_s": high,
        "clock": time and time.clock,
        "gflops": run.gflops,
        "peak_share": run.peak_share,
        "baseline_ratio": run.baseline and run.baseline.ratio,
        "host": run.machine.host,
        "gpu": run.machine.gpu and run.machine.gpu.name,
        "error": run.error or run.verification.detail,
        "cpu_wait": run.cpu_wait,
        "git_commit": run.git_commit,
        "git_dirty": run.git_dirty,
    }
    for name, value in run.params.items():
        is_taken = name.lower() in cells or name.lower() in _OTHER_TITLES
        cells[f"param.{name}" if is_taken else name] = value
    for name, value in run.settings.items():
        if name != "vectorize":
            cells[SETTING + name] = value if isinstance(value, Value) else json.dumps(value)
    for name, value in run.observed.items():
        cells[f"observed.{name}"] = value
    if time and time.statistic != "median":
        cells["statistic"] = time.statistic
    for name, counter in run.counters.items():
        notes = (
            counter.source,
            "whole process" if counter.scope == "process" else None,
            counter.levels and f"{counter.levels} only",
            counter.running and f"scaled from {counter.running}",
            counter.unit and f"in {counter.unit}",
        )
        cells[name] = counter.value
        cells[name + SOURCE_SUFFIX] = ", ".join(str(note) for note in notes if note)
        if counter.source == "hardware" and counter.reason:  # such as the cores that it covers
            cells[name + SOURCE_SUFFIX] += f"; {counter.reason}"
    return cells
