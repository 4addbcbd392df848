"""One file a stack, all behind `base.Backend`. A stack is imported only when it is used."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from ..core.errors import UnavailableError, missing_extra, unknown

if TYPE_CHECKING:
    from .base import Backend


class Stack(NamedTuple):
    home: str  # module:class
    packages: tuple[str, ...] = ()
    extra: str = ""
    memory: str = "host"


STACKS = {
    "numba": Stack("host:Host"),
    "numpy": Stack("host:Host"),
    "python": Stack("host:Host"),
    "cuda": Stack("numba_cuda:NumbaCuda", ("numba_cuda", "cupy"), "cuda13", "cuda"),
    "cupy": Stack("cupy_device:CupyDevice", ("cupy",), "cuda13", "cuda"),
    "triton": Stack("triton_device:TritonDevice", ("triton", "torch", "cupy"), "triton", "cuda"),
    "pycuda": Stack("pycuda_device:PyCuda", ("pycuda", "cupy"), "pycuda", "cuda"),
    "opencl": Stack("opencl:OpenCl", ("pyopencl",), "opencl", "opencl"),
}


def obstacle(name: str) -> UnavailableError | None:
    """Why the stack cannot run here."""
    if name not in STACKS:
        raise unknown("backend", name, STACKS)
    stack = STACKS[name]
    missing = [package for package in stack.packages if find_spec(package) is None]
    absent = missing_extra(missing[0], stack.extra) if missing else None
    if stack.memory == "cuda":
        from .driver import gpu_obstacle

        if problem := gpu_obstacle():
            also = f" It also needs {missing[0]}. {absent.remedy}" if absent else ""
            return UnavailableError(problem.cause, problem.remedy + also)
    if stack.memory == "opencl" and not absent:
        from .opencl import NO_DEVICE, devices

        return None if devices() else NO_DEVICE
    return absent


def start(name: str, device: int = 0) -> "Backend":
    if problem := obstacle(name):
        raise problem
    module, _, kind = STACKS[name].home.partition(":")
    backend: Backend = getattr(import_module(f".{module}", __name__), kind)(device)
    return backend
