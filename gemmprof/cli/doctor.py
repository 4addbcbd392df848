import click

from . import options
from .output import emit


@click.command("doctor")
@options.common
def command(as_json: bool) -> None:
    """Say what works here, and how to get the rest."""
    from ..api.doctor import doctor

    emit(doctor(), as_json)
