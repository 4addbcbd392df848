import click

from . import options
from .output import emit


@click.command("kernels")
@options.common
def command(as_json: bool) -> None:
    """List the kernel ladder, and what can run here."""
    from ..api.kernels import kernels

    emit(kernels(), as_json)
