"""The kernel ladder: one idea a file. Calling this package, `gemmprof.kernels()`, lists it."""

import sys
from types import ModuleType
from typing import Any


class _Ladder(ModuleType):
    def __call__(self) -> Any:
        from gemmprof.toolbox import list_kernels

        return list_kernels()


sys.modules[__name__].__class__ = _Ladder
