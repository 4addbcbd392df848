from pathlib import Path
from typing import Any

import click

from . import options
from .output import emit


@click.command("import")
@click.argument("files", nargs=-1, required=True, type=options.FILE)
@options.missing_shape
@options.output("Export the runs: .json or .csv.")
@options.common
def command(files: tuple[Path, ...], output: Path | None, as_json: bool, **shape: Any) -> None:
    """Read perf stat, ncu, nsys and sweep files, or export a study."""
    from ..api.load import load

    emit(load(*files, output=output, **shape), as_json, output)
