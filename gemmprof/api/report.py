import os
import shlex
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from .. import backends
from ..analysis.outcomes import tally
from ..analysis.roofline import is_above_the_peak
from ..analysis.timeline import summarise
from ..analysis.verdicts import choose_chapters, flags, verdicts
from ..core.errors import GemmprofError, InputError, KernelError, failure_status, unknown
from ..core.evidence import Explanation
from ..core.options import Options, documented
from ..core.report import Chapter, Report
from ..core.run import Run
from ..core.settings import Case
from ..core.storage import write_atomic
from ..measure import tasks
from ..measure.path import worker_for
from ..readers.saved import saved_explanation
from ..suite.glance import glance, is_worth_a_glance
from ..worker.process import run_task
from .dump import capture
from .explain import explain_case, fix_case
from .kernel_graphs import add_heat, graphs_of, heat_from
from .perf import prepared
from .roofline import with_ceilings
from .sources import (
    check_not_csv,
    check_not_input,
    check_not_loaded,
    check_params_used,
    columns_flag,
    listed,
    saved_runs,
    told_apart,
)

FORMATS = ("html", "md")


@documented
def report(
    *sources: Any,
    kernel: Any = None,
    N: int | None = None,
    output: str | Path | None = None,
    format: str | None = None,
    fix: bool | str | Path | None = None,
    columns: Any = None,
    **settings: Unpack[Options],
) -> Report:
    """One self-contained HTML page, or a Markdown summary, of kernels, runs, studies and files.

    The result's `text` holds it, and `output` is where it is written. A source may also be what
    `explain` returned. `fix` is as in `explain`, for one kernel, and `columns` as in `load`.
    """
    items = [item for source in (*sources, kernel) for item in listed(source)]
    format = format or ("md" if str(output).lower().endswith(".md") else "html")
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    if not items:
        raise InputError("There is nothing to report on.", "Give --kernel, or files of runs.")
    check_not_input(output, items)
    check_not_csv(output, "A report")
    given: dict[str, Any] = {name: value for name, value in settings.items() if value is not None}
    result, chapters = Report(verdicts=[], runs=[]), list[Chapter]()
    named = told_apart([one.run if isinstance(one, Explanation) else one for one in items])
    found = [
        saved_runs(item, given | {"N": N, "columns": columns}, result.warnings, among=named)
        or Case.of(item, N, given)
        for item in named
    ]
    kernels = sum(isinstance(one, Case) for one in found)
    if fix and kernels != 1:
        raise InputError("--fix changes one kernel.", "Give one --kernel, or leave out --fix.")
    several = kernels > 1
    for item, one in zip(items, found, strict=True):
        if isinstance(one, Case):
            explain = (
                partial(_fixed, given=item, fix=fix, budget=given.get("budget"))
                if fix
                else explain_case
            )
            case = prepared(one.but(lenient=several))
            chapters.append(_measure_chapter(case, explain, format, result.warnings))
            result.runs.append(chapters[-1].run)
            result.failed |= chapters[-1].run.status != "ok"
        else:
            chapters += _chapters_of(item, one, result.warnings)
            result.runs += one
    if several and not result.failed:
        check_params_used(given.get("params", {}), result.runs)
    result.verdicts, result.tally = verdicts(chapters, result.runs), tally(result.runs)
    result.warnings = list(dict.fromkeys(result.warnings))
    own = {"N": N, "fix": None if isinstance(fix, bool) else fix, "columns": columns_flag(columns)}
    result.command = _command(items, found, own | given)
    if format == "md":
        from ..render.report.report_markdown import markdown

        result.text = markdown(result)
    else:
        from ..render.report.report_page import page

        result.text = page(result, chapters)
    check_not_loaded(output, result.runs)
    result.path = str(write_atomic(output, result.text)) if output else None
    return result


def _fixed(case: Case, **options: Any) -> tuple[Case, Explanation]:
    found = fix_case(case, **options)
    return replace(case, convention=found.run.convention), found


def _failed_run(case: Case, error: KernelError) -> Run:
    return Run(
        kernel=case.kernel.name,
        problem=case.problem(),
        params=case.settings.params,
        threads=case.settings.threads,
        settings=case.settings.recorded,
        status=failure_status(error),
        error=str(error),
    )


def _measure_chapter(
    case: Case,
    explain: Callable[[Case], tuple[Case, Explanation]],
    format: str,
    warnings: list[str],
) -> Chapter:
    try:
        case, found = explain(case)
    except KernelError as error:
        return Chapter(_failed_run(case, error))
    chapter, run = Chapter(found.run, found), found.run
    if is_worth_a_glance(run, case):
        with worker_for(case) as worker:
            glance(run, case, worker)
    if not (run.time and found.share_source) or format == "md":
        return chapter
    try:
        if run.machine.gpu and run.machine.gpu.cc:
            chapter.timeline = summarise(run_task(tasks.trace, case, False))
        if (stack := backends.stack(run.backend)).instrumented or stack.offline or run.build:
            made = capture(case)
            chapter.graphs = graphs_of(made, "sass" if made.gpu else "asm", run.kernel).graphs
            if not made.gpu:
                add_heat(chapter.graphs, case, False)
                return chapter
    except GemmprofError as error:
        warnings.append(f"The machine code of {run.kernel} is left out: {error.cause}")
        chapter.graphs = []
    heat_from(found, chapter.graphs)
    return chapter


def _chapters_of(source: Any, runs: list[Run], warnings: list[str]) -> list[Chapter]:
    if isinstance(source, Explanation):
        return [Chapter(source.run, source)]
    if isinstance(source, str | os.PathLike) and (found := saved_explanation(Path(source))):
        return [Chapter(found.run, found)]
    chapters = choose_chapters(runs)
    for chapter in chapters:
        chapter.run = with_ceilings(chapter.run, warnings)
    if too_fast := next((one.run for one in chapters if is_above_the_peak(one.run)), None):
        warnings.append(
            f"{too_fast.imported_from} gets no limits, since {too_fast.kernel} is faster than the "
            "peak that is assumed for it. Check --N and --dtype; if it ran on a GPU, give the "
            "table a column `gpu` with its name."
        )
        for chapter in chapters:
            chapter.run = replace(chapter.run, ceilings=None)
    return chapters


def _command(items: list[Any], found: list[Any], settings: dict[str, Any]) -> str | None:
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return None
    words = [
        word
        for item, one in zip(items, found, strict=True)
        for word in (["--kernel", os.fspath(item)] if isinstance(one, Case) else [os.fspath(item)])
    ]
    return shlex.join(["gemmprof", "report", *words, *flags(settings)])
