"""Load a kernel from a file of C, C++, CUDA C++ or OpenCL C, or from a shared library."""

from pathlib import Path
from typing import Any

from .. import backends
from ..backends.source import SourceKernel
from ..core.errors import GemmprofError, KernelError, UnavailableError
from ..core.kernel import Spec
from ..core.reference import KernelRef
from ..core.settings import Settings
from ..native.compiled import CompiledFunction
from ..native.cuda import CudaFunction
from ..native.flags import Flags
from ..native.load import load_native
from ..native.sources import LARGEST_SOURCE
from ..readers.text import read_text
from . import watch

_BUILDING = ("cc_flags", "opt", "fastmath", "vectorize", "boundscheck", "whole_file")
_loaded: dict[object, Any] = {}


def load_c(reference: KernelRef, settings: Settings) -> Any:
    """The same object for all settings that it can be called with."""
    chosen = [getattr(settings, name) for name in (*_BUILDING, "dtype", "args", "device")]
    key = (
        reference,
        *chosen,
        backends.stack(settings.backend).builds_cuda,
        *sorted(settings.params),
    )
    if key not in _loaded:
        watch.start(reference.folder)
        with watch.paused():
            _loaded[key] = function = _load(reference, settings)
        for path in _files_of(function, reference):
            watch.note(Path(path))
    return _loaded[key]


def _load(reference: KernelRef, settings: Settings) -> Any:
    path = reference.path or ""
    if not reference.is_native or backends.stack(settings.backend).builds_cuda:
        return _as_text(reference, settings)
    try:
        function: Any = load_native(path, reference.function, settings)
    except (KernelError, UnavailableError) as error:
        if path.lower().endswith(".cu") and (for_nvrtc := _for_nvrtc(reference, settings)):
            return for_nvrtc
        raise error from None
    if isinstance(function, CudaFunction) and function.narrow_sums:
        vars(function)["__gemmprof__"] = Spec(accumulate=function.narrow_sums)
    return function


def _as_text(reference: KernelRef, settings: Settings) -> SourceKernel:
    path, defines = reference.path or "", Flags.of(settings.cc_flags).defines
    text = read_text(path, LARGEST_SOURCE)
    return SourceKernel(text, reference.function, path, defines=defines, given=settings.params)


def _for_nvrtc(reference: KernelRef, settings: Settings) -> SourceKernel | None:
    """Plain device code also runs with no nvcc, and may be written so that only NVRTC takes it."""
    if backends.obstacle("cupy"):
        return None
    from ..backends.cupy_device import compile_source

    try:
        kernel = _as_text(reference, settings)
        compile_source(*kernel.program(kernel.parameters.values({}, "float32")))
    except GemmprofError:
        return None
    return kernel


def _files_of(function: Any, reference: KernelRef) -> list[str]:
    if not isinstance(function, CompiledFunction):
        return [reference.path or ""]
    linked = [word for word in function.recipe.flags.linking if Path(word).is_file()]
    return [*function.recipe.sources.files, *linked, *(one.caller.file for one in function.sites)]
