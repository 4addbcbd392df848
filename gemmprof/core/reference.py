"""How a kernel is named across processes: a built-in, a function in a file, or a pickled one."""

import inspect
import linecache
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import catalogue
from .errors import InputError
from .storage import as_text, digest

SOURCE_SUFFIXES = (".py", ".cu", ".cl")


@dataclass(frozen=True)
class KernelRef:
    name: str
    path: str | None = None
    function: str | None = None
    pickled: bytes | None = None
    # Source that exists only in memory, such as a notebook cell's, by file name.
    sources: dict[str, str] = field(default_factory=dict, hash=False)
    search_path: tuple[str, ...] = ()  # where the modules that the pickle names are found
    code_hash: str = ""  # of a pickled function, whose pickle differs from one process to the next

    @property
    def builtin(self) -> catalogue.Entry | None:
        return None if self.path or self.pickled else catalogue.find(self.name)


def refer(kernel: Any) -> KernelRef:
    """A reference to a built-in name, a `file.py:function` or a function object."""
    if isinstance(kernel, KernelRef):
        return kernel
    if isinstance(kernel, str | os.PathLike):
        return _from_text(os.fspath(kernel))
    if not callable(kernel):
        raise InputError(
            f"A {type(kernel).__name__} is not a kernel.",
            "Give a built-in name, 'file.py:function' or a function.",
        )
    return _from_object(kernel)


def _from_text(text: str) -> KernelRef:
    file, colon, function = text.rpartition(":")
    if text.lower().endswith(SOURCE_SUFFIXES):
        file, function = text, ""
    elif not colon:
        return KernelRef(catalogue.find(text).name)
    path = Path(file).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {file}.", "Give the kernel as file.py:function.")
    return KernelRef(as_text(text), str(path.resolve()), function or None)


def _from_object(kernel: Any) -> KernelRef:
    import cloudpickle

    function = getattr(kernel, "py_func", kernel)
    name = getattr(function, "__name__", type(kernel).__name__)
    try:
        pickled = cloudpickle.dumps((kernel, getattr(kernel, "__gemmprof__", None)))
    except Exception as error:
        raise InputError(
            f"{name} cannot be sent to the worker process: {error}",
            "It uses an object that cannot be pickled. Remove that, or give file.py:function.",
        ) from error
    # Callees may come from other cells, so send every cell whose name the pickle mentions.
    sources = {
        file: "".join(linecache.getlines(file))
        for file in list(linecache.cache)
        if os.fsencode(file) in pickled and not os.path.exists(file)
    }
    try:
        code = inspect.getsource(function)
    except (OSError, TypeError):
        code = pickled.hex()
    return KernelRef(name, None, None, pickled, sources, tuple(sys.path), digest(code))
