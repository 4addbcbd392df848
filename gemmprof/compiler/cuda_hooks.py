"""Apply the compiler settings to every `@cuda.jit` function that is defined from now on."""

import os
from functools import cache
from typing import Any


@cache
def install() -> None:
    from numba.cuda.dispatcher import CUDADispatcher

    create = CUDADispatcher.__init__

    def create_with_settings(self: Any, function: Any, targetoptions: Any, **more: Any) -> None:
        if fastmath := os.environ.get("GEMMPROF_FASTMATH"):
            targetoptions["fastmath"] = fastmath == "1"
        if os.environ.get("GEMMPROF_LINEINFO") and not targetoptions.get("debug"):
            targetoptions["lineinfo"] = True
        create(self, function, targetoptions, **more)

    CUDADispatcher.__init__ = create_with_settings
    CUDADispatcher.enable_caching = lambda self: None
