from dataclasses import replace
from pathlib import Path
from typing import Any

from ..analysis import roofline as analysis
from ..core.errors import KernelError
from ..core.run import Run
from ..core.settings import Case
from ..hardware import system
from ..measure.ceilings import attach_ceilings, ceilings
from .ncu import add_counters
from .perf import checked, run_case
from .sources import PICTURES, check_not_input, check_params_used, listed, stored


def roofline(
    kernel: Any = "tiled", N: int = 1024, output: str | Path | None = None, **settings: Any
) -> analysis.Roofline:
    """Place kernels, runs or files of runs (one, or a list) under measured ceilings."""
    sources = listed(kernel)
    check_not_input(output, sources, PICTURES)
    given = {name: value for name, value in settings.items() if value is not None}
    found = [stored(s) or Case.of(s, N, {"baseline": False} | given) for s in sources]
    several = sum(isinstance(item, Case) for item in found) > 1
    runs: list[Run] = []
    warnings: list[str] = []
    for item in found:
        if isinstance(item, Case):
            runs.append(_measured(item.but(lenient=several)))
        else:
            runs += [with_ceilings(run, warnings) for run in item]
    if several:
        check_params_used(given.get("params", {}), runs)
    if all(run.verification.passed is False for run in runs):
        raise KernelError("\n".join(f"{r.kernel} is wrong: {r.verification.detail}" for r in runs))
    warnings += [f"{run.kernel}: {warning}" for run in runs[:20] for warning in run.warnings]
    result = analysis.roofline(runs, list(dict.fromkeys(warnings)))
    if output:
        from ..render import style
        from ..render.roofline_plot import draw_roofline

        result.picture = style.save(draw_roofline(result), output)
    return result


def _measured(case: Case) -> Run:
    run = run_case(case)
    if run.time and run.machine.gpu and run.machine.gpu.cc and case.settings.counters == "auto":
        add_counters(run, checked(case))
    if run.time and not run.ceilings:
        attach_ceilings(run)
    return run


def with_ceilings(run: Run, warnings: list[str]) -> Run:
    """A stored run under its own ceilings, or else under this machine's."""
    if run.ceilings or not (run.gflops and run.problem):
        return run
    here = system.describe()
    if run.machine.gpu:
        return run
    if replace(run.machine, gpu=None).id != here.id:
        warnings.append(
            "Some runs carry no ceilings and are not known to be from this machine, "
            "but are drawn under its ceilings."
        )
    return replace(run, ceilings=ceilings(here, run.problem.dtype, run.threads or 1))
