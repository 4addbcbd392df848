"""Other tools' files, read into runs."""

from pathlib import Path

from ..core.run import Run
from .saved import read_saved
from .text import read_text


def read_runs(path: Path) -> list[Run]:
    return read_saved(read_text(path), str(path))
