from collections.abc import Sequence
from typing import Any

from ..core.run import Run
from ..core.settings import Case
from ..hardware.geometry import geometry
from ..measure.ceilings import attach_ceilings
from ..measure.cpu import perf_event
from ..study.tuned import with_tuned
from ..worker.process import run_task
from .programs import kernel_or_program, run_program


def perf(
    kernel: Any = None, N: int | None = None, *, command: Sequence[str] = (), **settings: Any
) -> Run:
    """Verify, time and count one kernel in a worker process; by default `tiled` at N=1024.

    `kernel` is a built-in name, "file.py:function" or a function. `settings` are the fields of
    `gemmprof.Settings`. A wrong result gives a run with `verification.passed` false and no time;
    a kernel that does not compile, crashes or hangs raises `KernelError`. An outside `command`
    is measured instead of a kernel, unverified.
    """
    if case := kernel_or_program(kernel, command, N, settings, "tiled"):
        return run_case(case)
    return run_program(command, N, settings)


def checked(case: Case) -> Case:
    """Refuse bad events and caches before a worker starts, and apply tuned parameters."""
    for name in case.settings.events:
        perf_event.resolve(name)
    geometry(case.settings.cache)
    return with_tuned(case)


def run_case(case: Case) -> Run:
    case = checked(case)
    run: Run = run_task("measure.perf:perf", case)
    if run.time and run.machine.gpu and run.machine.gpu.cc and case.settings.counters == "hardware":
        from .ncu import add_counters

        add_counters(run, case)
    if run.time and case.settings.baseline:
        attach_ceilings(run)
    return run
