"""Tell the user's own files from those of Python, of installed packages and of gemmprof."""

import os
import sysconfig
from pathlib import Path

_OURS = (sysconfig.get_path("stdlib") + os.sep, str(Path(__file__).parents[1]) + os.sep, "<frozen")


def is_installed(file: str) -> bool:
    return file.startswith(_OURS) or bool({"site-packages", "dist-packages"} & {*Path(file).parts})
