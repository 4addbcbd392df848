"""Commands that take kernels or stored runs get their runs here."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..core import catalogue
from ..core.errors import unknown
from ..core.reference import SOURCE_SUFFIXES
from ..core.run import Run, Runs
from ..core.storage import check_output
from ..readers import read_runs

PICTURES = (".png", ".svg", ".pdf")


def listed(value: Any) -> list[Any]:
    """One thing or several, as a list."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple | range) else [value]


def stored(source: Any) -> list[Run] | None:
    """The runs that `source` holds or names; None if it is a kernel."""
    if isinstance(source, Run):
        return [source]
    if isinstance(source, Runs):
        return source.runs
    if isinstance(source, os.PathLike) and Path(source).suffix not in SOURCE_SUFFIXES:
        return read_runs(Path(source))
    if isinstance(source, str) and names_a_file(source):
        return read_runs(Path(source))
    return None


def names_a_file(text: str) -> bool:
    if text in catalogue.ladder() or text.partition(":")[0].endswith(SOURCE_SUFFIXES):
        return False
    return os.path.exists(text) or (bool(Path(text).suffix) and ":" not in text)


def check_not_input(
    output: str | Path | None, sources: Iterable[Any], suffixes: Iterable[str] = ()
) -> None:
    """Refuse an output that cannot be written, or that is one of the sources' files."""
    names = [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]
    if output:
        check_output(output, names + [name.rpartition(":")[0] for name in names], suffixes)


def check_params_used(given: Iterable[str], runs: Iterable[Run]) -> None:
    """Among several kernels each takes the parameters that it has, but one of them must."""
    known = {name: None for run in runs for name in run.params}
    for name in given:
        if name not in known:
            raise unknown("parameter", name, known)
