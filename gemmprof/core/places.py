"""Tell the user's own files from those of Python, of installed packages and of gemmprof."""

import os
import sysconfig
from pathlib import Path
from typing import Any

from .catalogue import PACKAGE

_OURS = (sysconfig.get_path("stdlib") + os.sep, str(Path(__file__).parents[1]) + os.sep, "<frozen")


def is_installed(file: str) -> bool:
    return file.startswith(_OURS) or bool({"site-packages", "dist-packages"} & {*Path(file).parts})


def is_builtin(function: Any) -> bool:
    """Is it part of a built-in kernel? By the module of its code, which `wraps` leaves alone."""
    module = getattr(getattr(function, "py_func", function), "__globals__", {}).get("__name__")
    return str(module).startswith(f"{PACKAGE}.")
