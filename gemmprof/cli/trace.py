from pathlib import Path
from typing import Any

import click

from . import options
from .output import emit, working


@click.command("trace")
@options.kernel(default="cuda_register")
@click.option("--reps", type=int, help="Calls to trace [default: 5].")
@click.option("--events-only", is_flag=True, help="Use CUDA events even where CUPTI works.")
@options.compiling
@options.output("The picture; a Chrome trace goes beside it, as .json.")
@options.common
def command(output: Path | None, as_json: bool, **settings: Any) -> None:
    """Draw a GPU timeline without nsys."""
    from ..api.trace import trace

    with working():
        result = trace(output=output or f"{options.default_name(settings)}_trace.png", **settings)
    emit(result, as_json, *result.files)
