"""The parent's side of the one measuring path. Every run is opened and finished here."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import cast

from ..core.convention import Convention
from ..core.errors import GemmprofError, UnsettledError
from ..core.evidence import Evidence
from ..core.run import Run
from ..core.settings import Case
from ..worker.process import Arguments, R, Worker, environment, run_task
from . import tasks
from .ceilings import attach_ceilings
from .nvidia.ncu import add_counters


class Measurement:
    """One case, loaded and checked once in a worker."""

    def __init__(
        self, worker: Worker, case: Case, key: int = 0, is_for_explain: bool = False
    ) -> None:
        self.worker, self.key = worker, key
        self.case, self.run = worker.call_on(tasks.open_case, case, key, is_for_explain)
        self.timeout, self._start = case.settings.timeout, worker.starts

    @property
    def passed(self) -> bool:
        return bool(self.run.verification.passed)

    @property
    def is_lost(self) -> bool:
        """Its worker has ended since, or started afresh for another case's sake."""
        return self._start != self.worker.starts or not self.worker.is_running

    def time_alone(self) -> None:
        if self.passed:
            self.worker.call(tasks.time_alone, self.key, timeout=self.timeout)

    def finish(self, roofs: bool = False, lines: bool = False, peak: bool = True) -> Run:
        """With `roofs` it gets all that a roofline needs, and with `lines` ncu's counts by line.

        A baseline brings the share of the `peak` with it.
        """
        if self.passed:
            self.run = self.worker.call(tasks.finish, self.key, timeout=self.timeout)
        run, settings = self.run, self.case.settings
        if not run.time:
            return run
        wants_ncu = (
            lines or settings.counters == "hardware" or (roofs and settings.counters == "auto")
        )
        if wants_ncu and run.machine.gpu and run.machine.gpu.cc:
            add_counters(run, self.case, lines)
        if roofs or (peak and settings.baseline):
            attach_ceilings(run)
        return run


@contextlib.contextmanager
def worker_for(case: Case, shared: Worker | None = None) -> Iterator[Worker]:
    with contextlib.nullcontext(shared) if shared else Worker(environment(case)) as worker:
        yield worker


def measure(
    case: Case, worker: Worker | None = None, roofs: bool = False, peak: bool = True
) -> Run:
    """Verify, time and count one case, in a worker of its own unless one is given."""
    with worker_for(case, worker) as own:
        measurement = Measurement(own, case)
        measurement.time_alone()
        return measurement.finish(roofs, peak=peak)


def gather_evidence(case: Case) -> tuple[Case, Evidence]:
    """The same with all that `explain` reads; and the case with its convention settled."""
    simulating = case if case.settings.simulates else case.but(counters="auto")
    with worker_for(case) as worker:
        measurement = Measurement(worker, simulating, is_for_explain=True)
        measurement.time_alone()
        run = measurement.finish(roofs=True, lines=True)
        evidence = worker.call(tasks.evidence, measurement.key, timeout=measurement.timeout)
    # Looking inside adds to the worker's copy of the run; ncu and the ceilings added to ours.
    for text in evidence.run.warnings:
        if text not in run.warnings:
            run.warn("missing", text)
    if run.occupancy and evidence.run.occupancy:
        run.occupancy.local_bytes = evidence.run.occupancy.local_bytes
    evidence.run = run
    return measurement.case, evidence


def compile_only(task: Callable[[Case, *Arguments], R], case: Case, *args: *Arguments) -> R:
    """A task that compiles a kernel, which may be a wrong one, without measuring it."""
    try:
        return run_task(task, case, *args)
    except UnsettledError as doubt:
        try:
            case = settled(case)
        except GemmprofError:
            case = replace(case, convention=cast(Convention, doubt.likeliest))
    return run_task(task, case, *args)


def settled(case: Case, worker: Worker | None = None) -> Case:
    """With its convention found, for a task that cannot try several."""
    if case.kernel.builtin or case.convention:
        return case
    with worker_for(case, worker) as own:
        return Measurement(own, case).case
