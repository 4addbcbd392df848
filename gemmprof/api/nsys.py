import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from ..core.errors import InputError, UnavailableError
from ..core.options import Options, documented
from ..core.run import Run
from ..core.settings import Settings
from ..core.timeline import Timeline
from ..core.tools import find_all
from ..measure import tasks
from ..measure.nvidia import nsys as tool
from ..measure.path import settled
from ..readers.nsys import read_spans
from ..worker.outside import worker_command
from ..worker.process import run_task
from .perf import prepared
from .programs import describe_program, kernel_or_program
from .sources import check_not_input
from .trace import finish

SOURCE = "hardware: Nsight Systems"


@documented
def nsys(
    kernel: Any = None,
    N: int | None = None,
    output: str | Path | None = None,
    *,
    command: Sequence[str] = (),
    export: str | Path | None = None,
    **settings: Unpack[Options],
) -> Timeline:
    """Trace a GPU kernel or an outside `command` with Nsight Systems, or summarise an `export`.

    `output` is the stem of the .nsys-rep, .sqlite, picture and Chrome trace files.
    """
    keep = output and _report_path(output)
    check_not_input(keep, [kernel, *command])
    if export:
        return finish(
            Timeline(title=Path(export).name, source=SOURCE, spans=read_spans(Path(export))), keep
        )
    case = kernel_or_program(kernel, command, N, settings)
    case = case and settled(prepared(case))
    try:
        run, spans, printed = tool.profile(
            case, command, Path(keep) if keep else None, Settings.of(settings).timeout
        )
    except UnavailableError as error:
        if not case:
            raise
        instead: Timeline = run_task(tasks.trace, case, False)
        instead.unavailable = f"{error.cause} {error.remedy}"
        return finish(instead, keep)
    if run is None:
        run = describe_program(Run(kernel=""), command, N, settings, printed)
        if not any(span.kind != "range" for span in spans):
            raise InputError(
                f"{run.kernel} did nothing on a GPU.", "Give a program that uses CUDA."
            )
    title = f"{run.label}, {run.problem}" if case else f"{run.kernel}, whole process, unverified"
    files = [str(Path(keep).with_suffix(end)) for end in (".nsys-rep", ".sqlite")] if keep else []
    return finish(Timeline(title=title, source=SOURCE, spans=spans, run=run, files=files), keep)


def _report_path(output: str | Path) -> Path:
    path = Path(output)
    known = path.suffix in (".nsys-rep", ".sqlite", ".png", ".svg", ".pdf", ".json")
    return path if known else path.with_name(f"{path.name}.nsys-rep")


def command_line(
    kernel: Any, N: int | None, output: str | Path, command: Sequence[str], **settings: Any
) -> str:
    case = kernel_or_program(kernel, command, N, settings)
    target = worker_command(tasks.whole_use, case, None) if case else command
    program = next(iter(find_all("nsys")), "nsys")
    return shlex.join(
        tool.command(program, _report_path(output).with_suffix(""), target, bool(case))
    )
