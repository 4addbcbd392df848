from pathlib import Path
from typing import Any

import click

from . import options
from .output import emit, working


@click.command("compare")
@click.argument("files", nargs=-1)
@options.kernel("A built-in name, or file.py:function. Repeatable.", multiple=True)
@click.option("--fail-if-slower", metavar="5%", help="Exit 1 if a candidate is that much slower.")
@options.running
@options.counting
@options.output("Save the comparison as JSON.")
@options.common
def command(
    files: tuple[str, ...],
    kernel: tuple[str, ...],
    output: Path | None,
    as_json: bool,
    **settings: Any,
) -> int:
    """Compare kernels, or saved runs and studies, with the first."""
    from ..api.compare import compare
    from ..api.sources import check_not_input
    from ..core.reference import split_kernels

    sources = [*files, *split_kernels(kernel)]
    check_not_input(output, sources)
    with working():
        result = compare(*sources, **settings)
    emit(result, as_json, output and result.save(output))
    return int(result.failed)
