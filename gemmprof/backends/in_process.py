"""Call a built-in kernel on the caller's own arrays, copying only what it cannot take as it is."""

import contextlib
import os
import sys
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from ..core.problem import positive
from . import CUDA_LIBRARY, stack, start
from .base import Binding, host_dtype
from .own_arrays import as_array, as_tensor, dtype_of, gpu_of, stream_of, torch_dtype
from .streams import in_stream_order

_start = cache(start)


def _one_thread_after_a_fork() -> None:
    """GNU OpenMP ends a child that starts threads, if its parent has used it."""
    with contextlib.suppress(KeyError, ValueError):  # Numba has no threads yet
        if sys.modules["numba"].threading_layer() == "omp":
            sys.modules["numba"].set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_one_thread_after_a_fork)


def call_into(binding: Binding, A: Any, B: Any, result: Any, gpu: int | None) -> None:
    """`gpu` is that of the arrays which are on one. Their stream sees the work as its own."""
    own = stack(binding.kernel.backend)
    on_gpu = [array for array in (A, B, result) if gpu_of(array) is not None]
    if own.takes_tensors:
        torch = import_module("torch")
        with torch.cuda.device(-1 if gpu is None else gpu):
            stream = torch.cuda.current_stream().cuda_stream
            with in_stream_order(stream_of(on_gpu[0]) if on_gpu else stream, stream):
                _on_tensors(binding, A, B, result)
    elif on_gpu or own.memory == "cuda":
        cupy = import_module("cupy")
        # Only CuPy's own kernels are launched on its current stream.
        is_cupy = binding.kernel.backend == CUDA_LIBRARY
        with cupy.cuda.Device(gpu) as device:
            stream = cupy.cuda.get_current_stream() if is_cupy else cupy.cuda.Stream.null
            outer = stream_of(on_gpu[0]) if on_gpu else stream.ptr
            with in_stream_order(outer, stream.ptr), stream:
                index = device.id if own.memory == "cuda" else 0
                _on_arrays(binding, index, *map(as_array, (A, B, result)))
    else:
        _on_arrays(binding, 0, *map(as_array, (A, B, result)))


def _products(binding: Binding, arrays: list[Any]) -> list[list[Any]]:
    if arrays[0].ndim == 2 or binding.kernel.spec.batched:
        return [arrays]
    return [[array[index] for array in arrays] for index in range(len(arrays[0]))]


def _on_tensors(binding: Binding, A: Any, B: Any, result: Any) -> None:
    spec, dtype = binding.kernel.spec, host_dtype(binding.problem)

    def operand(array: Any) -> Any:
        if isinstance(array, np.ndarray):
            array = np.require(array, dtype, ["C", "W"])
        tensor, reversed_axes = as_tensor(array)
        tensor = tensor.flip(reversed_axes) if reversed_axes else tensor
        tensor = tensor.to("cuda", torch_dtype(dtype))
        return tensor if spec.any_strides else tensor.contiguous()

    a, b = operand(A), operand(B)
    target, reversed_axes = (None, []) if isinstance(result, np.ndarray) else as_tensor(result)
    c = target
    if c is None or not c.is_cuda or reversed_axes or not (spec.any_strides or c.is_contiguous()):
        c = a.new_empty(result.shape, dtype=torch_dtype(dtype_of(result)))
    for arrays in _products(binding, [a, b, c]):
        binding.call(arrays)()
    if target is None:
        result[...] = as_array(c.cpu())
    elif c is not target:
        target.copy_(c.flip(reversed_axes) if reversed_axes else c)


def _on_arrays(binding: Binding, device: int, A: Any, B: Any, result: Any) -> None:
    backend, dtype = _start(binding.kernel.backend, device), host_dtype(binding.problem)

    def is_usable(array: Any) -> bool:
        is_free = binding.kernel.spec.any_strides and gpu_of(array) is None and array.flags.aligned
        return bool(array.dtype == dtype and (is_free or backend.holds(array)))

    a, b = (array if is_usable(array) else backend.adopt(array, dtype) for array in (A, B))
    c = result if is_usable(result) else backend.allocate(result.size, dtype).reshape(result.shape)
    if not binding.kernel.spec.overwrites:
        backend.fill(c, 0)
    for arrays in _products(binding, [a, b, c]):
        backend.bind(binding, arrays)()
    if c is result:
        return
    if gpu_of(result) is None:
        result[...] = backend.download(c)
    else:
        on_cuda = backend.memory == "cuda"
        result[...] = import_module("cupy").asarray(c if on_cuda else backend.download(c))


@contextlib.contextmanager
def limited(backend: str, threads: int) -> Iterator[None]:
    """Use that many threads for this call only."""
    if stack(backend).instrumented:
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
