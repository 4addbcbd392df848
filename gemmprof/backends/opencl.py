"""PyOpenCL, on any device. Kernels get `pyopencl.array.Array`s, whose `queue` they must use."""

import os
import warnings
from collections import deque
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from ..core.errors import (
    CompileError,
    GemmprofError,
    InputError,
    KernelError,
    UnavailableError,
    unknown,
)
from ..core.kernel import Dims
from ..core.machine import Gpu
from .base import Backend, Binding, Call, HostArray, Mark
from .source import LocalMemory, SourceKernel

NO_DEVICE = UnavailableError(
    "There is no OpenCL device.",
    "Install your GPU's OpenCL driver, or PoCL for the CPU: apt install pocl-opencl-icd",
)
EVICTION_BYTES = 128 << 20
LAUNCH_S = 5e-4  # more than a launch from Python leaves the device idle
HOLD = """
kernel void hold(global float* value) {
    float x = *value;
    for (int step = 0; step < 100000; step++) x = x * 0.5f + 1;
    *value = x;
}
"""


@cache
def devices(platform: str | None = None) -> list[Any]:
    """Those of one platform (a number, or part of its name), or of all, with the GPUs first."""
    platforms, found = [], []
    with suppress(cl.Error):
        platforms = cl.get_platforms()
    chosen = [
        one
        for index, one in enumerate(platforms)
        if not platform
        or platform == str(index)
        or platform.lower() in f"{one.name} {one.version}".lower()
    ]
    if platforms and not chosen:
        raise unknown("OpenCL platform", platform or "", [one.name for one in platforms])
    for one in chosen:
        with suppress(cl.Error):
            found += one.get_devices()
    return sorted(found, key=lambda device: not device.type & cl.device_type.GPU)


def describe(device: Any) -> Gpu:
    return Gpu(
        name=device.name.strip(),
        memory_bytes=device.global_mem_size,
        multiprocessors=device.max_compute_units,
        clock_hz=device.max_clock_frequency * 1e6 or None,
        shared_bytes_per_sm=device.local_mem_size,
        driver=" ".join(device.version.split()[:2]),
        platform=device.platform.name.strip(),
        most_threads=device.max_work_group_size,
        float64="cl_khr_fp64" in device.extensions,
    )


def _as_argument(value: Any) -> Any:
    if isinstance(value, LocalMemory):
        return cl.LocalMemory(value.bytes)
    return value.data if isinstance(value, Array) else value


class OpenCl(Backend):
    memory = "opencl"
    baseline = ""
    clock = "OpenCL event"

    def __init__(self, device: int) -> None:
        super().__init__(device)
        found = devices(os.environ.get("GEMMPROF_OPENCL_PLATFORM"))
        if not found:
            raise NO_DEVICE
        if device >= len(found):
            names = "; ".join(f"{index}: {one.name}" for index, one in enumerate(found))
            raise InputError(f"There is no OpenCL device {device}.", f"Choose from {names}.")
        self._device = found[device]
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        self.queue = cl.CommandQueue(cl.Context([self._device]), properties=profiling)
        self.build = cache(self._build)
        self._launched: deque[int] = deque(maxlen=1 << 12)  # events of launches that we made

    def allocate(self, count: int, dtype: np.dtype[Any]) -> Any:
        if dtype.itemsize == 8 and not self.gpu().float64:
            raise UnavailableError(f"{self._device.name} has no float64.", "Use --dtype float32.")
        return Array(self.queue, (count,), dtype)

    def upload(self, target: Any, source: HostArray) -> None:
        target.set(source)

    def download(self, array: Any) -> HostArray:
        host: HostArray = array if isinstance(array, np.ndarray) else array.get()
        return host

    def download_into(self, array: Any, host: HostArray) -> None:
        array.get(ary=host)

    def fill(self, array: Any, value: float) -> None:
        pattern = np.array(value, array.dtype)
        cl.enqueue_fill_buffer(self.queue, array.base_data, pattern, array.offset, array.nbytes)

    def synchronize(self) -> None:
        self.queue.finish()

    def time(self, call: Call, calls: int, mark: Mark = nullcontext) -> float:
        """The kernels' own events, where the call returns them; else the time between markers."""
        self._hold()
        self._launched.clear()
        start = cl.enqueue_marker(self.queue)
        with mark():
            results = [call() for _ in range(calls)]
        stop = cl.enqueue_marker(self.queue)
        self.queue.finish()
        between_s = (stop.profile.end - start.profile.end) / 1e9
        events = [e for one in results for e in (one if isinstance(one, list) else [one])]
        are_all_events = all(id(event) in self._launched for event in events)
        if events and all(isinstance(event, cl.Event) for event in events):
            own_s = sum(event.profile.end - event.profile.start for event in events) / 1e9
            # A function may return only the last of its events.
            return float(
                own_s if are_all_events else max(own_s, between_s - LAUNCH_S * len(events))
            )
        return float(between_s)

    @cached_property
    def _hold(self) -> Call:
        """Keeps the device at work while a call is queued, or its waking would be timed too."""
        launch, value = self.build(HOLD, "hold"), self.allocate(1, np.dtype(np.float32))
        self.fill(value, 0)
        return lambda: launch((1,), (1,), (value,))

    @cached_property
    def _ballast(self) -> Any:
        count = min(EVICTION_BYTES, self._device.max_mem_alloc_size) // 4
        return self.allocate(count, np.dtype(np.float32))

    def evict(self) -> None:
        self.fill(self._ballast, 0)

    def _whole(self, array: Any) -> Any:
        """The same memory as a buffer of its own, since a kernel argument has no offset."""
        if not array.offset:
            return array
        if array.offset % (unit := self._device.mem_base_addr_align // 8):
            raise InputError(
                f"The matrices of this batch do not start at multiples of {unit} bytes.",
                "Choose sizes that are multiples of 16.",
            )
        last = sum((size - 1) * step for size, step in zip(array.shape, array.strides, strict=True))
        part = array.base_data.get_sub_region(array.offset, last + array.dtype.itemsize)
        return Array(self.queue, array.shape, array.dtype, data=part, strides=array.strides)

    def _build(self, source: str, name: str) -> Any:
        try:
            with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
                function = cl.Kernel(cl.Program(self.queue.context, source).build(), name)
        except cl.RuntimeError as error:
            lines = [line for line in str(error).splitlines() if "error" in line]
            raise CompileError(
                "\n".join([f"{name} does not compile.", *lines[:8]]),
                "If its host program defines macros, give those with --cc-flags.",
            ) from error

        def launch(grid: Dims, block: Dims, values: tuple[Any, ...]) -> Any:
            local = (*block, 1, 1)[: len(grid)]
            total = tuple(groups * size for groups, size in zip(grid, local, strict=True))
            event = function(self.queue, total, local, *map(_as_argument, values))
            self._launched.append(id(event))
            return event

        return launch

    def bind(self, binding: Binding, arrays: Sequence[Any]) -> Call:
        views = [self._whole(array) for array in arrays]
        if isinstance(binding.kernel.function, SourceKernel):
            return binding.kernel.function.bind(binding, views, self.build)
        return super().bind(binding, views)

    def gpu(self) -> Gpu:
        return describe(self._device)

    def free_bytes(self) -> int:
        return int(min(self._device.global_mem_size, 3 * self._device.max_mem_alloc_size))

    def interpret(self, error: BaseException) -> GemmprofError | None:
        if "INVALID_WORK_" in str(error):
            return KernelError(
                "The device refused the work-group size.",
                f"It allows {self._device.max_work_group_size} work-items: give a smaller --block.",
            )
        return None
