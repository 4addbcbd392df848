"""An NVIDIA GPU through CuPy: memory and events for every CUDA stack, and CuPy's own kernels."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache, cached_property
from typing import Any
from weakref import WeakKeyDictionary

import cupy
import cupyx
import numpy as np

from ..core.errors import GemmprofError, InputError, KernelError, UnavailableError
from ..core.machine import Gpu
from ..core.units import plural
from .base import Backend, Binding, Call, HostArray, Mark
from .driver import gpu_count
from .source import SourceKernel

HOLD = r"""
extern "C" __global__ void gemmprof_hold(long long cycles) {
    long long start = clock64();
    while (clock64() - start < cycles) {}
}
"""
LONGEST_HOLD_S = 0.05
# The driver's names for errors, in the spelling of both of its interfaces once "_" is dropped.
FAILURES = (
    (
        ("illegaladdress", "illegalmemoryaccess", "misalignedaddress"),
        KernelError,
        "The kernel accessed an illegal GPU address.",
        "Check its indices against the array shapes; `compute-sanitizer` names the line.",
    ),
    (
        ("launchoutofresources",),
        KernelError,
        "The block needs more registers than a multiprocessor has.",
        "Use a smaller --block; `gemmprof occupancy` shows which sizes fit.",
    ),
    (
        ("cudaerrorinvalidvalue", "invalidconfiguration"),
        KernelError,
        "The GPU refused the launch shape.",
        "A block has at most 1024 threads and 48 KiB of static shared memory, and a grid at most "
        "65535 blocks in y and z.",
    ),
    (
        ("outofmemory", "memoryallocation"),
        UnavailableError,
        "The GPU ran out of memory.",
        "Choose a smaller --N, or free the GPU: `nvidia-smi` shows who is using it.",
    ),
)


def _nothing() -> None:
    pass


@cache
def compile_source(source: str, name: str) -> Any:
    """A kernel, templated or not, from CUDA C. Call it with (grid, block, arguments)."""
    try:
        module = cupy.RawModule(
            code=source, name_expressions=[name], options=("-lineinfo", "-std=c++17")
        )
        return module.get_function(name)
    except cupy.cuda.compiler.CompileException as error:
        raise KernelError(
            f"{name} does not compile.\n{error.get_message()[:1500].strip()}",
            "NVRTC takes device code only; --backend pycuda compiles a whole program with nvcc.",
        ) from error


class CupyDevice(Backend):
    memory = "cuda"
    baseline = "cupy"
    clock = "CUDA event"
    shortest_sample_s = 1e-3
    most_calls = 64  # well inside the launch queue

    def __init__(self, device: int) -> None:
        super().__init__(device)
        if device >= gpu_count():
            raise InputError(
                f"There is no GPU {device}.",
                f"This machine has {plural(gpu_count(), 'GPU')}, numbered from 0.",
            )
        cupy.cuda.Device(device).use()
        self._start, self._stop = cupy.cuda.Event(), cupy.cuda.Event()
        self._hold = cupy.RawKernel(HOLD, "gemmprof_hold")
        self._launch_s: WeakKeyDictionary[Call, float] = WeakKeyDictionary()

    def allocate(self, count: int, dtype: np.dtype[Any]) -> Any:
        return cupy.empty(count, dtype)

    def upload(self, target: Any, source: HostArray) -> None:
        bits = f"u{source.itemsize}"  # CuPy copies any format that way, bfloat16 included
        target.view(bits).set(source.view(bits))

    def download(self, array: Any) -> HostArray:
        host: HostArray = array if isinstance(array, np.ndarray) else cupy.asarray(array).get()
        return host

    def holds(self, array: Any) -> bool:
        return isinstance(array, cupy.ndarray) and array.flags.c_contiguous

    def adopt(self, array: Any, dtype: np.dtype[Any]) -> Any:
        return cupy.ascontiguousarray(cupy.asarray(array), dtype)

    def bind(self, binding: Binding, arrays: Sequence[Any]) -> Call:
        if isinstance(binding.kernel.function, SourceKernel):
            return binding.kernel.function.bind(binding, arrays, compile_source)
        return super().bind(binding, arrays)

    def synchronize(self) -> None:
        cupy.cuda.runtime.deviceSynchronize()

    def download_into(self, array: Any, host: HostArray) -> None:
        array.get(out=host)

    def pinned(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> HostArray | None:
        try:
            array: HostArray = cupyx.empty_pinned(shape, dtype)
        except cupy.cuda.runtime.CUDARuntimeError:
            return None
        return array

    def bus_id(self) -> str:
        return str(cupy.cuda.Device(self.device).pci_bus_id)

    def time(self, call: Call, calls: int, mark: Mark = nullcontext) -> float:
        elapsed = self._behind_hold(call, calls, mark)
        return max(elapsed - self._events_s, elapsed / 10)

    @cached_property
    def _events_s(self) -> float:
        """What a pair of events measures with nothing between them."""
        return min(self._behind_hold(_nothing, 1, nullcontext) for _ in range(8))

    def _behind_hold(self, call: Call, calls: int, mark: Mark) -> float:
        """Python launches slower than the GPU runs short kernels. A spinning kernel holds the GPU
        until every launch is queued, so that the events see no idle time."""
        for _ in range(3):
            hold_s = min(LONGEST_HOLD_S, 1.5 * calls * self._launch_s.get(call, 2e-4) + 1e-4)
            self._hold((1,), (1,), (np.int64(hold_s * (self._gpu.clock_hz or 2e9)),))
            began = time.perf_counter()
            self._start.record()
            with mark():
                for _ in range(calls):
                    call()
            self._stop.record()
            held = not self._start.done
            self._launch_s[call] = (time.perf_counter() - began) / calls
            elapsed = self._elapsed()
            if held or hold_s == LONGEST_HOLD_S or elapsed > 4 * calls * self._launch_s[call]:
                break
        return elapsed

    def span(self, action: Call) -> float:
        self._start.record()
        action()
        self._stop.record()
        return self._elapsed()

    def _elapsed(self) -> float:
        self._stop.synchronize()
        stopped = time.perf_counter()
        self.synchronize()  # work on a non-blocking stream can end after the event
        late = time.perf_counter() - stopped
        between: float = cupy.cuda.get_elapsed_time(self._start, self._stop) / 1e3
        return between + (late if late > 1e-4 else 0.0)

    @cached_property
    def _ballast(self) -> Any:
        return cupy.ones(max(self._gpu.l2_bytes or 0, 1 << 20), cupy.int32)

    def evict(self) -> None:
        self._ballast.sum()  # reading leaves no dirty lines for the kernel to write back

    @cached_property
    def _gpu(self) -> Gpu:
        runtime = cupy.cuda.runtime
        device = cupy.cuda.Device(self.device)
        facts, version = device.attributes, runtime.driverGetVersion()
        return Gpu(
            name=runtime.getDeviceProperties(self.device)["name"].decode(),
            memory_bytes=device.mem_info[1],
            multiprocessors=facts["MultiProcessorCount"],
            clock_hz=facts["ClockRate"] * 1e3,
            cc=f"{device.compute_capability[:-1]}.{device.compute_capability[-1]}",
            l2_bytes=facts["L2CacheSize"],
            memory_clock_hz=facts["MemoryClockRate"] * 1e3,
            memory_bus_bits=facts["GlobalMemoryBusWidth"],
            shared_bytes_per_sm=facts["MaxSharedMemoryPerMultiprocessor"],
            driver=f"CUDA {version // 1000}.{version % 1000 // 10}",
        )

    def gpu(self) -> Gpu:
        return self._gpu

    def free_bytes(self) -> int:
        cupy.get_default_memory_pool().free_all_blocks()
        return int(cupy.cuda.Device(self.device).mem_info[0])

    def interpret(self, error: BaseException) -> GemmprofError | None:
        text = f"{type(error).__name__} {error}".lower().replace("_", "").replace(" ", "")
        for names, kind, cause, remedy in FAILURES:
            if any(name in text for name in names):
                return kind(cause, remedy)
        return None
