from pathlib import Path
from typing import Any

import click

from . import options
from .output import emit, working


@click.command("cfg")
@click.argument("file", required=False, type=options.FILE)
@options.kernel("Compile this kernel instead of reading a file.")
@click.option("--level", metavar="bytecode|ir|ssa|llvm|asm|ptx|sass", help="Which stage to draw.")
@click.option("--function", help="A name, part of one, or a number from --list.")
@click.option("--list", "listing", is_flag=True, help="List the functions; draw nothing.")
@click.option("--detail", default="auto", metavar="auto|none|source|instructions|full")
@click.option("--show", default="flow", metavar="flow|dominators|post-dominators")
@click.option("--heat", is_flag=True, help="Run the kernel and colour its blocks.")
@click.option("--error-paths", is_flag=True, help="Also draw blocks that only raise errors.")
@options.architecture
@options.compiling
@options.output("The picture: .svg, .png, .pdf or .dot.")
@options.common
def command(
    file: Path | None, output: Path | None, listing: bool, as_json: bool, **settings: Any
) -> None:
    """Draw control flow from a dump file or a kernel."""
    from ..api.cfg import cfg
    from ..core.storage import slug

    parts = (
        [file.stem] if file else [Path(settings["kernel"] or "").name, settings["level"] or "cfg"]
    )
    view = [] if settings["show"] == "flow" else [settings["show"]]
    with working():
        result = cfg(file, None if listing else output or f"{slug(*parts, *view)}.svg", **settings)
    emit(result, as_json, *result.pictures)
