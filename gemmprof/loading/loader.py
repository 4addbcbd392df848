"""Turn a reference into a kernel: import it, and work out which stack it is written for."""

import inspect
import linecache
import os
import pickle
import sys
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any

from ..backends.cuda_jit import is_cuda_kernel
from ..backends.source import SourceKernel
from ..backends.triton_jit import BareKernel, is_triton_kernel
from ..core.errors import InputError, unknown
from ..core.kernel import Kernel, Spec
from ..core.reference import KernelRef
from ..core.storage import as_text
from ..readers.text import read_text
from ..worker.blame import blaming

# A function that moves its own data wants host arrays, whatever stack it uses inside.
OWN_TRANSFERS = {"to_device", "copy_to_host", "asnumpy", "from_numpy", "get", "cpu"}
OWN_TRANSFERS |= {"to_gpu", "memcpy_htod", "In", "Out", "enqueue_copy"}
LARGEST_SOURCE = 1 << 20


def load(reference: KernelRef, backend: str | None = None) -> Kernel:
    with blaming(reference.name):
        function = _function(reference)
    spec = getattr(function, "__gemmprof__", None) or Spec()
    if is_triton_kernel(function):
        function = BareKernel(function)
    elif type(function).__name__ == "RawKernel":
        function = SourceKernel(function.code, function.name, f"{function.name}.cu")
    kernel = Kernel(reference.name, function, spec, backend or spec.backend or "")
    return kernel if kernel.backend else replace(kernel, backend=_guess_backend(function))


def _function(reference: KernelRef) -> Any:
    if entry := reference.builtin:
        return getattr(import_module(entry.module), entry.function)
    if reference.pickled:
        sys.path += [folder for folder in reference.search_path if folder not in sys.path]
        for file, text in reference.sources.items():
            linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
        function, spec = _unpickle(reference.pickled)
        if spec:
            function.__gemmprof__ = spec
        return function
    assert reference.path
    if reference.path.lower().endswith((".cu", ".cl")):
        text = read_text(Path(reference.path), LARGEST_SOURCE)
        return SourceKernel(text, reference.function, reference.path)
    module = _import_file(reference.path, os.stat(reference.path).st_mtime_ns)
    return _choose(module, reference)


_unpickle = cache(pickle.loads)


@cache
def _import_file(path: str, changed: int) -> ModuleType:
    """Run the file as a module, with its folder importable, leaving no __pycache__ beside it."""
    file = Path(path)
    name = file.stem if file.stem.isidentifier() else "kernel_file"
    while name in sys.modules:
        name += "_"
    loader = SourceFileLoader(name, path)
    spec = spec_from_loader(name, loader)
    assert spec
    module = sys.modules[name] = module_from_spec(spec)
    sys.path.insert(0, str(file.parent))
    sys.argv, sys.dont_write_bytecode = [path], True
    source, shown = file.read_bytes(), as_text(path)  # LLVM's line tables need valid text
    if shown != path:
        lines = source.decode(errors="replace").splitlines(keepends=True)
        linecache.cache[shown] = (len(source), None, lines, shown)
    exec(loader.source_to_code(source, shown), vars(module))
    return module


def _choose(module: ModuleType, reference: KernelRef) -> Any:
    own = [
        name
        for name, value in vars(module).items()
        if getattr(python_function(value), "__module__", None) == module.__name__
        or type(value).__name__ == "RawKernel"
    ]
    name = reference.function
    if name is None:
        if len(own) != 1:
            raise InputError(
                f"Say which function of {reference.name} to run.",
                f"Write {reference.name}:NAME. It has: {', '.join(own) or 'no functions'}.",
            )
        name = own[0]
    if not callable(getattr(module, name, None)):
        raise unknown(f"function in {Path(reference.path or '').name}", name, own)
    return getattr(module, name)


def python_function(value: Any) -> Any:
    """The Python function beneath a compiler's decorators, or None."""
    while not inspect.isfunction(value):
        if inspect.ismodule(value) or inspect.isclass(value) or not hasattr(value, "__dict__"):
            return None
        value = next(filter(None, map(vars(value).get, ("py_func", "fn", "__wrapped__"))), None)
    return value


def reachable(function: Any) -> list[Any]:
    """The function, and every global or captured value that it or its callees name."""
    found, queue = {id(function): function}, [function]
    while queue:
        current = python_function(queue.pop())
        if current is None or ("site-packages" in current.__code__.co_filename and len(found) > 1):
            continue
        values = [current.__globals__.get(name) for name in names_in(current.__code__)]
        values += [cell.cell_contents for cell in current.__closure__ or () if _filled(cell)]
        modules = [value for value in values if inspect.ismodule(value)]
        values += [vars(m).get(name) for m in modules for name in names_in(current.__code__)]
        for value in values:
            if value is not None and id(value) not in found:
                found[id(value)] = value
                queue.append(value)
    return list(found.values())


def names_in(code: Any) -> list[str]:
    inner = [constant for constant in code.co_consts if inspect.iscode(constant)]
    return [*code.co_names, *(name for nested in inner for name in names_in(nested))]


def _filled(cell: Any) -> bool:
    try:
        return cell.cell_contents is not None
    except ValueError:
        return False


def _guess_backend(function: Any) -> str:
    if isinstance(function, SourceKernel):
        return "opencl" if function.file.lower().endswith(".cl") else "cupy"
    if isinstance(function, BareKernel):
        return "triton"
    if is_cuda_kernel(function) or type(function).__name__ == "CUDAUFuncDispatcher":
        return "cuda"
    if hasattr(function, "overloads"):
        return "numba"
    values = reachable(function)
    stacks = {
        (value.__name__ if inspect.ismodule(value) else type(value).__module__).partition(".")[0]
        for value in values
    }
    python = python_function(function)
    if python and OWN_TRANSFERS.isdisjoint(names_in(python.__code__)):
        if "triton" in stacks:
            return "triton"
        if any(map(is_cuda_kernel, values)):
            return "cuda"
        for package, backend in (("cupy", "cupy"), ("pycuda", "pycuda"), ("pyopencl", "opencl")):
            if package in stacks:
                return backend
    return "numba" if any(type(v).__name__ == "CPUDispatcher" for v in values) else "python"
