from pathlib import Path
from typing import Any

import click

from . import options
from .output import emit, working


@click.command("perf")
@options.kernel(default="tiled")
@options.running
@options.counting
@click.option("--baseline/--no-baseline", default=None, help="Compare with the library and peak.")
@options.output("Save the run as JSON.")
@options.common
def command(kernel: str, output: Path | None, as_json: bool, **settings: Any) -> int:
    """Verify, time and count one kernel."""
    from ..api.perf import perf
    from ..api.sources import check_not_input

    check_not_input(output, [kernel])
    with working():
        run = perf(kernel, **settings)
    emit(run, as_json, output and run.save(output))
    return int(run.verification.passed is False)
