"""The key of a function's compiled code: everything that the code depends on."""

import hashlib
import inspect
import os
import sys
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import config, debuginfo
from numba.core.registry import cpu_target

from ..backends.reach import names_in
from ..core.catalogue import PACKAGE
from ..core.places import is_builtin
from ..core.storage import digest

# Compiled code asks for the number of threads as it runs.
UNUSED_SETTINGS = ("NUMBA_NUM_THREADS", "NUMBA_DEFAULT_NUM_THREADS", "CACHE_DIR", "CUDA_")
_FIRST_OPT = repr(config.OPT)  # the code generator keeps this one, whatever is set later
_PLAIN = (bool, int, float, str, bytes, type(None))


def key_of(function: Any, *more: object) -> str:
    """`function` is a Numba function, or the plain one beneath it."""
    return digest([sources(), compiler(), _described(function, set()), *map(repr, more)])


def compiler() -> list[str]:
    """Its versions, the CPU that it compiles for, and its settings."""
    config.reload_config()  # as it does itself before it compiles
    settings = [
        f"{name}={value!r}"
        for name, value in sorted(vars(config).items())
        if name.isupper() and not name.startswith(UNUSED_SETTINGS)
    ]
    versions = [sys.version, numba.__version__, llvmlite.__version__, np.__version__]
    cpu = cpu_target.target_context.codegen().magic_tuple()
    line_tables = debuginfo.DummyDIBuilder.__name__  # a worker has its own
    fastmath = os.environ.get("GEMMPROF_FASTMATH", "")
    return [*versions, *cpu, line_tables, fastmath, _FIRST_OPT, *settings]


@cache
def sources() -> str:
    """A hash of all of gemmprof, since a kernel may draw on any of it. Code holds its paths too."""
    total = hashlib.sha256()
    for path, *_ in _files_at_first():
        with open(path, "rb") as file:
            total.update(os.fsencode(path) + file.read())
    return total.hexdigest()


def sources_have_changed() -> bool:
    """Since this process first looked. Its modules may then be of either version."""
    return _files_at_first() != _files()


def _files() -> list[tuple[str, int, int]]:
    roots = [root for name in ("gemmprof", PACKAGE) for root in import_module(name).__path__]
    return sorted({file for root in roots for file in _files_in(root)})


_files_at_first = cache(_files)


def _files_in(folder: str) -> Iterator[tuple[str, int, int]]:
    for entry in list(os.scandir(folder)):
        if entry.name.endswith(".py") and entry.is_file():
            yield entry.path, entry.stat().st_mtime_ns, entry.stat().st_size
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _files_in(entry.path)


def _described(value: Any, seen: set[int]) -> Any:
    """With what the sources do not settle: options, captured values, and constants as they are now.

    Numba's own key pickles a closure, and the functions in one never pickle alike twice.
    """
    if isinstance(value, tuple):
        return [_described(item, seen) for item in value]
    if (code := getattr(function := _beneath(value), "__code__", None)) is None:
        return repr(value)
    name = [function.__module__, function.__qualname__, code.co_firstlineno]
    if id(value) in seen or not is_builtin(function):
        return name
    seen.add(id(value))
    options = getattr(value, "targetoptions", {}) | getattr(value, "locals", {})
    if os.environ.get("GEMMPROF_FASTMATH"):  # a worker overrides that option as it compiles
        options.pop("fastmath", None)
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    return [
        name,
        {key: sorted(one) if isinstance(one, set) else repr(one) for key, one in options.items()},
        _described((*captured, function.__defaults__, *_named_by(function)), seen),
    ]


def _beneath(value: Any) -> Any:
    """The Python function of a Numba function or of an intrinsic."""
    own = getattr(value, "__dict__", {})
    return own.get("py_func") or own.get("_defn") or value


def _named_by(function: Any) -> list[Any]:
    """The constants and functions that it names, in its own module or through another."""
    names, scope = names_in(function.__code__), function.__globals__
    scopes = [scope, *(vars(scope[name]) for name in names if inspect.ismodule(scope.get(name)))]
    values = [one[name] for one in scopes for name in names if name in one]
    return [one for one in values if isinstance(one, (*_PLAIN, tuple)) or is_builtin(_beneath(one))]
