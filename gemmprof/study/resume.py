"""Which of a sweep's points a study still lacks."""

from collections.abc import Sequence

from ..core.errors import InputError
from ..core.machine import Machine
from ..core.run import FAILED, Run
from ..loading.fingerprint import REWRITTEN, fingerprint, what_changed
from .plan import Point

REMEDY = "Give -o a new folder, or add --allow-changes to {}."


def pending(
    points: Sequence[Point], runs: Sequence[Run], retry_failed: bool, allow_changes: bool
) -> list[Point]:
    """A point that was skipped or did not load is always tried again: it may work now."""
    stale = stale_points(points, runs)
    if stale and not allow_changes:
        raise InputError(next(iter(stale.values())), REMEDY.format("measure its points again"))
    again = ("skipped", *FAILED) if retry_failed else ("skipped",)
    done = {run.point for run in runs if run.status not in again and not run.never_loaded}
    done -= stale.keys()
    return [p for p in points if p.key not in done and p.blank.status == "planned"]


def stale_points(points: Sequence[Point], runs: Sequence[Run]) -> dict[str | None, str]:
    """The stored points whose kernel has changed since, each with a sentence that says so."""
    kernels = {point.blank.kernel: point for point in points}
    changes: dict[object, str | None] = {}
    stale = {}
    for run in runs:
        if run.never_loaded or not (point := kernels.get(run.kernel)):
            continue
        source = (run.kernel, run.source_hash, str(run.source_files), run.source_folder)
        if source not in changes:
            changes[source] = what_changed(run, point.case.kernel, point.blank.source_files)
        if change := changes[source]:
            stale[run.point] = (
                f"The source of {run.kernel} has changed since the study measured it: {change}."
            )
    return stale


def unrunnable(points: Sequence[Point], runs: Sequence[Run]) -> list[Run]:
    """Records of the points that cannot run. None replaces a measurement of the same source."""
    stale = stale_points(points, runs)
    known = {run.point: run for run in runs if run.point not in stale}
    found = []
    for point in points:
        blank, earlier = point.blank, known.get(point.key)
        was_measured = earlier and earlier.status != "skipped" and not earlier.never_loaded
        is_repeat = earlier and (earlier.status, earlier.error) == (blank.status, blank.error)
        if blank.status != "planned" and not (was_measured or is_repeat):
            found.append(point.ended(blank.status, blank.error))
    return found


def unknown_sources(points: Sequence[Point], runs: Sequence[Run]) -> list[str]:
    """Warnings for runs from before the loaded files were recorded, where that leaves some out."""
    older = {run.kernel for run in runs if run.source_files is None and run.time}
    kernels = {point.blank.kernel: point for point in points if point.blank.kernel in older}
    return [
        f"Some runs of {name} do not record all the files that it loads, so an edit in those "
        "since then goes unnoticed. If there was one, give -o a new folder."
        for name, point in kernels.items()
        if point.blank.source_hash != fingerprint(point.case.kernel)
    ]


def earlier_versions(runs: Sequence[Run]) -> list[str]:
    """Warnings for the runs of a built-in kernel as an earlier release had it."""
    names = {run.kernel for run in runs if run.source_hash in REWRITTEN and run.time}
    return [
        f"Some runs of {name} are of an earlier release's code, whose speed may differ. To "
        "measure them again, give -o a new folder."
        for name in sorted(names)
    ]


def check_machine(runs: Sequence[Run], here: Machine, gpu: str | None) -> None:
    cpus = {Machine(cpu=run.machine.cpu).id: run.machine.cpu for run in runs if run.machine.cpu}
    gpus = {run.machine.gpu.name for run in runs if run.machine.gpu and run.machine.gpu.cc}
    names = [cpu.name for cpu in cpus.values()] if Machine(cpu=here.cpu).id not in cpus else []
    if names := names or (sorted(gpus) if gpu not in gpus else []):
        raise InputError(
            f"The study was measured on another machine ({names[0]}).",
            REMEDY.format("go on here; each run records its own machine"),
        )
