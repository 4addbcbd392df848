"""PyCUDA. Its kernels get GPUArrays, in the context that CuPy also uses."""

import atexit
import os
import re
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pycuda
from pycuda import compiler, driver, gpuarray

from ..core import symbols, tools
from ..core.errors import CompileError, KernelError, UnavailableError, install_hint
from .base import Binding, Call
from .cupy_device import CupyDevice
from .source import SourceKernel


@cache
def _build(source: str, name: str) -> Any:
    if not (nvcc := tools.find_all("nvcc")):
        raise UnavailableError("PyCUDA needs nvcc, which was not found.", install_hint("pycuda"))
    try:
        cubin = compiler.compile(source, nvcc[0], ["-lineinfo"], no_extern_c=True, cache_dir=False)
    except driver.CompileError as error:
        raise CompileError(f"{name} does not compile.\n{error.stderr[:1500]}") from error
    entries = [entry.decode() for entry in re.findall(rb"\.text\.(\w+)\0", cubin)]
    symbol = next(
        (entry for entry in entries if symbols.readable(entry) == name.rpartition("::")[2]), None
    )
    if symbol is None:
        raise KernelError(f"nvcc made no kernel named {name}.", "Templates need --backend cupy.")
    function = driver.module_from_buffer(cubin).get_function(symbol)
    return lambda grid, block, values: function(
        *values, grid=(*grid, 1, 1)[:3], block=(*block, 1, 1)[:3]
    )


class PyCuda(CupyDevice):
    def __init__(self, device: int) -> None:
        super().__init__(device)
        driver.init()
        own = driver.Device(device)
        context = own.retain_primary_context()
        context.push()
        atexit.register(context.pop)
        # A user's `import pycuda.autoinit` would make a second context, with its own memory.
        stand_in: Any = type(sys)("pycuda.autoinit")
        stand_in.context, stand_in.device = context, own
        pycuda.autoinit = sys.modules.setdefault("pycuda.autoinit", stand_in)
        for nvcc in tools.find_all("nvcc")[:1]:  # SourceModule looks for it on PATH
            os.environ["PATH"] += os.pathsep + os.path.dirname(nvcc)

    def bind(self, binding: Binding, arrays: Sequence[Any]) -> Call:
        views = [
            gpuarray.GPUArray(a.shape, a.dtype, gpudata=np.uintp(a.data.ptr), strides=a.strides)
            for a in arrays
        ]
        if isinstance(binding.kernel.function, SourceKernel):
            return binding.kernel.function.bind(binding, views, _build)
        return super().bind(binding, views)
