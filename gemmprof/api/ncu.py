import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

from ..core.document import Document
from ..core.errors import UnavailableError
from ..core.options import Options, documented
from ..core.run import Run
from ..core.settings import Settings
from ..core.tools import find_all
from ..measure import tasks
from ..measure.nvidia import ncu as tool
from ..measure.path import measure, settled
from ..worker.outside import worker_command
from .perf import prepared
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


@documented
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
    **settings: Unpack[Options],
) -> NcuProfile:
    """Profile one call of a GPU kernel, or an outside `command`, with Nsight Compute.

    `output` keeps the .ncu-rep file.
    """
    case = kernel_or_program(kernel, command, N, settings)
    case = case and prepared(case)
    names = [name for text in listed(metrics) for name in text.split(",")]
    choice = tool.Choice(set, listed(section), names, kernel_name, launch_skip, launch_count)
    keep = Path(str(output).removesuffix(".ncu-rep") + ".ncu-rep") if output else None
    check_not_input(keep, [kernel, *command])
    target = worker_command(tasks.one_call, case, None) if case else command
    program = next(iter(find_all("ncu")), "ncu")
    line = tool.command(program, choice, keep or Path("report.ncu-rep"), target, case)
    variables = [
        f"{name}={value}" for name, value in (case.settings.environment if case else {}).items()
    ]
    result = NcuProfile(
        command=shlex.join(["env", *variables, *line] if variables else line), requested=names
    )
    if print_command:
        return result
    case = case and settled(case)
    try:
        result.run, result.collection_s, printed = tool.profile(
            case, command, choice, keep, Settings.of(settings).timeout
        )
    except UnavailableError as error:
        if not case:
            raise
        result.run, result.unavailable = measure(case), f"{error.cause} {error.remedy}"
        result.warnings = result.run.warnings
        return result
    if not case:
        result.run = describe_program(result.run, command, N, settings, printed)
    result.report = str(keep) if keep and result.run.launches else None
    return result
