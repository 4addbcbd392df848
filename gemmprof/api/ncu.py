import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..core.document import Document
from ..core.errors import UnavailableError
from ..core.run import Counter, Run
from ..core.settings import Case, Settings
from ..core.tools import find_all
from ..measure.nvidia import ncu as tool
from ..worker.outside import worker_command
from .perf import checked, run_case
from .programs import describe_program, kernel_or_program
from .sources import check_not_input, listed


@dataclass(kw_only=True)
class NcuProfile(Document):
    command: str
    run: Run | None = None  # its `launches` hold each kernel's metrics, its `counters` their sums
    report: str | None = None
    collection_s: float | None = None
    requested: list[str] = field(default_factory=list)
    unavailable: str | None = None  # why ncu could not be used; `run` then has what else could be
    warnings: list[str] = field(default_factory=list)


def ncu(
    kernel: Any = None,
    N: int | None = None,
    output: str | Path | None = None,
    *,
    command: Sequence[str] = (),
    set: str | None = None,
    section: str | Sequence[str] = (),
    metrics: str | Sequence[str] = (),
    kernel_name: str | None = None,
    launch_skip: int | None = None,
    launch_count: int | None = None,
    print_command: bool = False,
    **settings: Any,
) -> NcuProfile:
    """Profile one call of a GPU kernel, or an outside `command`, with Nsight Compute.

    `output` keeps the .ncu-rep file.
    """
    case = kernel_or_program(kernel, command, N, settings)
    case = case and checked(case)
    names = [name for text in listed(metrics) for name in text.split(",")]
    choice = tool.Choice(set, listed(section), names, kernel_name, launch_skip, launch_count)
    keep = Path(str(output).removesuffix(".ncu-rep") + ".ncu-rep") if output else None
    check_not_input(keep, [kernel, *command])
    target = worker_command("one_call", case, None) if case else command
    program = next(iter(find_all("ncu")), "ncu")
    line = tool.command(program, choice, keep or Path("report.ncu-rep"), target, case)
    variables = [
        f"{name}={value}" for name, value in (case.settings.environment if case else {}).items()
    ]
    result = NcuProfile(
        command=shlex.join([*["env"] * bool(variables), *variables, *line]), requested=names
    )
    if print_command:
        return result
    try:
        result.run, result.collection_s, printed = tool.profile(
            case, command, choice, keep, Settings.of(settings).timeout
        )
    except UnavailableError as error:
        if not case:
            raise
        result.run, result.unavailable = run_case(case), f"{error.cause} {error.remedy}"
        result.warnings = result.run.warnings
        return result
    if not case:
        result.run = describe_program(result.run, command, N, settings, printed)
    result.report = str(keep) if keep and result.run.launches else None
    return result


def add_counters(run: Run, case: Case, lines: bool = False) -> None:
    """Give a timed GPU run ncu's counters, or say why it has none."""
    try:
        profiled, *_ = tool.profile(case, (), tool.Choice(lines=lines), None, case.settings.timeout)
        tool.add_profile(run, profiled)
    except UnavailableError as error:
        run.counters["DRAM-bytes"] = Counter.missing(error.cause.rstrip("."))
        run.warnings.append(f"No GPU counters: {error.cause} {error.remedy}")
