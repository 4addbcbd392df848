"""Which of a sweep's points a study still lacks."""

from collections.abc import Sequence

from ..core.errors import InputError
from ..core.machine import Machine
from ..core.run import Run
from ..loading.fingerprint import is_current
from .plan import Point

FAILED = ("wrong", "crashed", "timeout")
REMEDY = "Give -o a new folder, or add --allow-changes to {}."


def pending(
    points: Sequence[Point], runs: Sequence[Run], retry_failed: bool, allow_changes: bool
) -> list[Point]:
    """A skipped point is always tried again: what was missing may be there now."""
    kernels = {point.blank.kernel: point.case.kernel for point in points}
    sources = {(run.kernel, run.source_hash) for run in runs if run.kernel in kernels}
    changed = {(name, stored) for name, stored in sources if not is_current(stored, kernels[name])}
    stale = [run for run in runs if (run.kernel, run.source_hash) in changed]
    if stale and not allow_changes:
        raise InputError(
            f"The source of {stale[0].kernel} has changed since the study measured it.",
            REMEDY.format("measure its points again"),
        )
    again = ("skipped", *FAILED) if retry_failed else ("skipped",)
    done = {run.point for run in runs if run.status not in again} - {run.point for run in stale}
    return [p for p in points if p.key not in done and p.blank.status != "skipped"]


def check_machine(runs: Sequence[Run], here: Machine, gpu: str | None) -> None:
    cpus = {Machine(cpu=run.machine.cpu).id: run.machine.cpu for run in runs if run.machine.cpu}
    gpus = {run.machine.gpu.name for run in runs if run.machine.gpu and run.machine.gpu.cc}
    names = [cpu.name for cpu in cpus.values()] if Machine(cpu=here.cpu).id not in cpus else []
    if names := names or (sorted(gpus) if gpu not in gpus else []):
        raise InputError(
            f"The study was measured on another machine ({names[0]}).",
            REMEDY.format("go on here; each run records its own machine"),
        )
