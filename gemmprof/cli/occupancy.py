from pathlib import Path
from typing import Any

import click

from . import options
from .output import emit, working


@click.command("occupancy")
@click.argument("file", required=False, type=options.FILE)
@options.kernel("Compile this kernel; no GPU is needed.")
@click.option("--cc", help="Compute capability, 3.5 to 12.1 [default: this GPU's].")
@click.option("--gpu", help="A name from `gemmprof machine --gpus`.")
@click.option("--sms", type=int, help="Multiprocessors, for counting waves.")
@click.option("--registers", type=int, help="For each thread.")
@click.option("--shared", callback=options.byte_count, help="Static shared bytes for each block.")
@options.compiling
@options.output("The picture: .png, .svg or .pdf.")
@options.common
def command(
    file: Path | None, kernel: str | None, output: Path | None, as_json: bool, **settings: Any
) -> None:
    """Calculate and plot occupancy from numbers, a kernel or an ncu file."""
    from ..api.occupancy import occupancy
    from ..core.storage import slug

    if file and kernel:
        raise click.UsageError("Give a file or --kernel, not both.")
    source = file or kernel
    name = slug(
        "occupancy", Path(source).name if source else settings["gpu"] or f"cc{settings['cc'] or ''}"
    )
    with working():
        result = occupancy(source, output or f"{name}.png", **settings)
    emit(result, as_json, result.picture)
