from pathlib import Path
from typing import Any

import click

from . import options
from .output import emit, working


@click.command("nsys")
@options.kernel()
@options.program
@click.option("--export", type=options.FILE, help="Summarise this SQLite export instead.")
@click.option("--reps", type=int, help="Calls to trace [default: 5].")
@click.option("--print-command", is_flag=True, help="Show nsys's command line, and stop.")
@options.compiling
@options.output("The stem of the report, export, picture and Chrome trace.")
@options.common
def command(
    output: Path | None, export: Path | None, print_command: bool, as_json: bool, **settings: Any
) -> int:
    """Trace kernels, copies and gaps with Nsight Systems."""
    from ..api.nsys import command_line, nsys
    from ..core.document import SCHEMA

    name = output or (f"{export.stem}_timeline" if export else options.default_name(settings))
    if print_command:
        import json

        line = command_line(output=name, **options.with_program(settings))
        print(json.dumps({"schema": SCHEMA, "command": line}) if as_json else line)
        return 0
    with working():
        result = nsys(output=name, export=export, **options.with_program(settings))
    return emit(result, as_json, *result.files)
