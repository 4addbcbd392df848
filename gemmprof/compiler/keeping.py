"""Say which compiled code goes through the disk cache. Importing this does not import Numba."""

import sys
from typing import Any

from ..core.places import is_builtin

_is_refused = False


def keep_compiled(function: Any) -> None:
    """From now on, what this built-in kernel compiles comes from the cache, and goes there.

    A kernel may make its Numba functions as it runs, so this holds for all those of the built-in
    kernels. It never holds for a user's function.
    """
    if is_builtin(function) and "numba" in sys.modules and not _is_refused:
        from . import code_cache

        code_cache.install()


def compile_afresh() -> None:
    """For a worker that watches the compiler at work: cached code has no stages and no remarks."""
    global _is_refused
    _is_refused = True
