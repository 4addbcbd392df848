import contextlib
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from .. import backends
from ..backends.base import Binding
from ..core import catalogue
from ..core.errors import InputError
from ..core.kernel import Kernel
from ..core.problem import FORMATS, OPERATIONS, Problem, positive
from ..core.settings import Settings

_start = cache(backends.start)


def matmul(
    A: Any,
    B: Any,
    kernel: str = "packed",
    out: Any = None,
    threads: int | None = None,
    **params: Any,
) -> Any:
    """A @ B by a ladder kernel, in this process, on NumPy or CuPy arrays.

    Operands are matrices, or equal-length batches of them, with any strides. The result is the
    same kind of array as A; operands are copied to and from the kernel's device where needed.
    """
    entry = catalogue.find(kernel)
    if FORMATS[entry.dtype].weight_bits:
        raise InputError(f"{kernel} takes quantised weights.", "Choose another kernel.")
    if not OPERATIONS[entry.op].sums:
        raise InputError(f"{kernel} is not a matrix product.", "Choose another kernel.")
    A, B = (array if _on_gpu(array) else np.asarray(array) for array in (A, B))
    shape, dtype = _check(A, B, out)
    home = import_module("cupy") if _on_gpu(A) else np
    result = home.empty(shape, dtype) if out is None else out
    if 0 in (*shape, A.shape[-1]):
        result[...] = 0
        return result

    backend = _start(entry.backend, A.device.id if _on_gpu(A) else 0)
    problem = Problem(
        shape[-2], shape[-1], A.shape[-1], shape[0] if A.ndim == 3 else 1, dtype.name, entry.op
    )
    binding = _binding(kernel, problem, tuple(params.items()))
    arrays = [backend.adopt(array, dtype) for array in (A, B)]
    C = result if backend.holds(result) else backend.allocate(result.size, dtype).reshape(shape)
    if not binding.kernel.spec.overwrites:
        backend.fill(C, 0)
    whole = A.ndim == 2 or binding.kernel.spec.batched
    with _limited(entry.backend, threads):
        for index in [...] if whole else range(len(C)):
            backend.bind(binding, [arrays[0][index], arrays[1][index], C[index]])()
    if C is not result:
        values = C if _on_gpu(C) and _on_gpu(result) else backend.download(C)
        result[...] = import_module("cupy").asarray(values) if _on_gpu(result) else values
    return result


def _on_gpu(array: Any) -> bool:
    return hasattr(array, "__cuda_array_interface__")


@lru_cache(256)
def _binding(name: str, problem: Problem, params: tuple[tuple[str, Any], ...]) -> Binding:
    entry, settings = catalogue.find(name), Settings(params=dict(params))
    function = getattr(import_module(entry.module), entry.function)
    kernel = Kernel(
        name, function, function.__gemmprof__, entry.backend, backends.stack(entry.backend).dtypes
    )
    return Binding(kernel, problem, kernel.resolve(problem, settings.params), settings)


def _check(A: Any, B: Any, out: Any) -> tuple[tuple[int, ...], np.dtype[Any]]:
    if A.ndim not in (2, 3) or A.ndim != B.ndim or A.shape[:-2] != B.shape[:-2]:
        raise InputError(
            f"A has shape {A.shape} and B {B.shape}.", "Give two matrices, or two equal batches."
        )
    if A.shape[-1] != B.shape[-2]:
        raise InputError(
            f"A has {A.shape[-1]} columns but B has {B.shape[-2]} rows.", "They must be equal."
        )
    shape, dtype = (*A.shape[:-1], B.shape[-1]), np.promote_types(A.dtype, B.dtype)
    if dtype.name not in FORMATS:
        raise InputError(f"The operands are {dtype}.", "Convert them with .astype('float32').")
    if out is not None:
        if getattr(out, "shape", None) != shape or out.dtype != dtype:
            raise InputError("`out` does not fit the product.", f"It must be {dtype}, {shape}.")
        if not getattr(out.flags, "writeable", True):
            raise InputError("`out` is read-only.", "Give a writable array.")
        module = import_module("cupy") if _on_gpu(out) else np
        if any(_on_gpu(x) == _on_gpu(out) and module.shares_memory(out, x) for x in (A, B)):
            raise InputError("`out` overlaps an input.", "Give a separate array, or leave it out.")
    return shape, dtype


@contextlib.contextmanager
def _limited(backend: str, threads: int | None) -> Iterator[None]:
    """Use that many threads for this call only."""
    if threads is None:
        yield
    elif backends.stack(backend).instrumented:
        import numba

        before = numba.get_num_threads()
        numba.set_num_threads(min(positive("threads", threads), numba.config.NUMBA_NUM_THREADS))
        try:
            yield
        finally:
            numba.set_num_threads(before)
    else:
        from threadpoolctl import threadpool_limits

        with threadpool_limits(positive("threads", threads), "blas"):
            yield
