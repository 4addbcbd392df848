from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.run import Runs
from .sources import check_not_input, gather, listed

FORMATS = (".json", ".csv")


def load(*files: Any, output: str | Path | None = None, **shape: Any) -> Runs:
    """Read runs, studies and other tools' output, whichever each file is; export if `output`.

    `N`, `M`, `K`, `batch` and `dtype` describe the problem where a file does not.
    """
    sources = [file for item in files for file in listed(item)]
    if not sources:
        raise InputError("There is nothing to read.", "Give one or more files or studies.")
    check_not_input(output, sources, FORMATS)
    result = gather(sources, shape)
    if output:
        result.save(output)
    return result
