from typing import Any

import click

from . import options
from .output import emit, working


@click.command("machine")
@click.option("--threads", type=int, help="[default: both 1 and all]")
@click.option("--device", type=int, default=0, help="Which GPU to measure.")
@click.option("--refresh", is_flag=True, help="Measure the ceilings again.")
@click.option("--gpus", is_flag=True, help="Show the table of known GPUs instead.")
@options.common
def command(gpus: bool, as_json: bool, **settings: Any) -> None:
    """Show this machine and its measured ceilings."""
    from ..api.machine import machine

    with working():
        report = machine(measure=not gpus, **settings)
    emit(report, as_json)
