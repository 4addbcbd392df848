from pathlib import Path
from typing import Any

import click

from . import options
from .output import emit, working


@click.command("ncu")
@options.kernel()
@options.program
@click.option("--set", help="One of ncu's sets, such as full.")
@click.option("--section", "--sections", multiple=True, help="One of ncu's sections. Repeatable.")
@click.option("--metrics", multiple=True, help="ncu's metrics, separated by commas.")
@click.option("--kernel-name", help="Only these kernels: a name, or regex:PATTERN.")
@click.option("--launch-skip", "--skip", type=click.IntRange(0), help="Launches to pass over.")
@click.option("--launch-count", "--count", type=click.IntRange(1), help="Launches to profile.")
@click.option("--print-command", is_flag=True, help="Show ncu's command line, and stop.")
@click.option("--cold/--warm", default=None, help="Caches before the call [default: warm].")
@options.compiling
@options.output("The .ncu-rep file.")
@options.common
def command(output: Path | None, as_json: bool, **settings: Any) -> int:
    """Read a GPU kernel's hardware counters with Nsight Compute."""
    from ..api.ncu import ncu

    name = output or options.default_name(settings)
    with working():
        result = ncu(output=name, **options.with_program(settings))
    return emit(result, as_json, result.report) or int(
        bool(result.run and result.run.verification.passed is False)
    )
