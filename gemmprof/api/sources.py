"""Commands that take kernels or stored runs get their runs here."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..core.reference import SOURCE_SUFFIXES
from ..core.run import Run, Runs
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
    from ..core import catalogue

    if text in catalogue.ladder() or text.partition(":")[0].endswith(SOURCE_SUFFIXES):
        return False
    return os.path.exists(text) or (bool(Path(text).suffix) and ":" not in text)


def paths(sources: Iterable[Any]) -> list[str]:
    """The files among the sources, which an output must not replace."""
    names = [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]
    return names + [name.rpartition(":")[0] for name in names]
