from pathlib import Path
from typing import Any

import click

from ..core.errors import InputError
from . import options
from .output import emit, working


@click.command("dump")
@options.kernel("A built-in name, or file.py:function; twice with --diff.", multiple=True)
@click.option("--stage", multiple=True, help="all, or some of: cfg, ir, ssa, llvm, asm, ptx, ...")
@click.option(
    "--passes",
    is_flag=False,
    flag_value="",
    metavar="[NAME]",
    help="List the passes that changed the IR, or show one's diff.",
)
@click.option(
    "--diff",
    is_flag=False,
    flag_value="",
    metavar="[KERNEL|SETTING=VALUE]",
    help="Compare with another kernel, or with settings such as vectorize=off.",
)
@options.architecture
@options.compiling
@options.output("A folder; for one stage, a file too. One stage goes to stdout by default.")
@options.common
def command(
    kernel: tuple[str, ...],
    stage: tuple[str, ...],
    passes: str | None,
    diff: str | None,
    output: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Capture compiler stages, and show what a pass changed."""
    from ..api.dump import dump
    from ..core.storage import slug

    first, *others = kernel or ("tiled",)
    if len(others) != (diff == ""):
        raise InputError(
            "dump takes one kernel, or two to compare.",
            "Write --kernel A --kernel B --diff, or --kernel A --diff vectorize=off.",
        )
    other = others[0] if others else options.settings_or_kernel(diff)
    one_stage = len(stage) == 1 and stage[0] != "all" and "," not in stage[0]
    if not (output or one_stage or passes is not None or diff is not None):
        output = Path(slug(Path(first).name, "dump"))
    with working():
        result = dump(
            first, stage or "all", output, passes=passes or passes == "", diff=other, **settings
        )
    if result.stages and not output and not as_json:
        print(result.stages[0].text, end="")
    else:
        emit(result, as_json)
