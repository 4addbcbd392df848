"""What `ncu` prints."""

from typing import Any

from rich.console import Console

from ...core import units
from .gpu_text import show_launches
from .run_text import heading, show_run, verdict
from .terminal import text


def show_ncu(out: Console, result: Any) -> None:
    if result.run is None:
        out.print(text(result.command), soft_wrap=True)
    elif not result.run.launches:
        show_run(out, result.run)
    else:
        out.print(text(heading(result.run), "bold"))
        out.print(text(f"{verdict(result.run.verification)}\n"))
        show_launches(out, result.run, result.requested)
        note = (
            f"Collected in {units.seconds(result.collection_s)}. ncu replays each kernel, so "
            "its duration is not a speed: use `perf`."
        )
        out.print(text(note, "dim"))
