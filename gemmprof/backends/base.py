"""What every stack must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.errors import GemmprofError, missing_extra
from ..core.kernel import Kernel, Params
from ..core.machine import Gpu
from ..core.problem import Problem
from ..core.settings import Settings

Call = Callable[[], Any]
Mark = Callable[[], AbstractContextManager[Any]]
HostArray = NDArray[Any]


@dataclass(frozen=True)
class Binding:
    """All that decides how a kernel is called, apart from its arrays."""

    kernel: Kernel
    problem: Problem
    params: Params
    settings: Settings

    @property
    def keywords(self) -> Params:
        return self.kernel.facts(self.problem) | self.params


class Backend(ABC):
    memory: str  # backends with the same memory can share operands
    baseline: str  # the vendor library's kernel; empty where the stack has none
    clock: str
    shortest_sample_s: float  # shorter calls are timed several at once
    most_calls: int  # in one sample

    def __init__(self, device: int) -> None:
        self.device = device

    @abstractmethod
    def allocate(self, count: int, dtype: np.dtype[Any]) -> Any:
        """A flat array that supports slices and `reshape`."""

    @abstractmethod
    def upload(self, target: Any, source: HostArray) -> None: ...

    @abstractmethod
    def download(self, array: Any) -> HostArray: ...

    def download_into(self, array: Any, host: HostArray) -> None:
        host[...] = self.download(array)

    def pinned(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> HostArray | None:
        """Page-locked host memory, where the stack has it."""
        return None

    def bus_id(self) -> str:
        return ""

    def holds(self, array: Any) -> bool:
        """Whether a kernel can use the caller's array as it is."""
        return False

    def adopt(self, array: Any, dtype: np.dtype[Any]) -> Any:
        """The caller's NumPy or CuPy array, contiguous in this memory; copied only if need be."""
        if self.holds(array) and array.dtype == dtype:
            return array
        host = array if isinstance(array, np.ndarray) else array.get()
        copy = self.allocate(host.size, dtype).reshape(host.shape)
        self.upload(copy, host if self.memory == "host" else np.ascontiguousarray(host, dtype))
        return copy

    def fill(self, array: Any, value: float) -> None:
        array.fill(value)

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def time(self, call: Call, calls: int, mark: Mark = nullcontext) -> float:
        """Seconds for `calls` calls on the device's own clock. `mark` goes around just them."""

    def span(self, action: Call) -> float:
        """Seconds from the start of an action to its end, any idle time included."""
        return self.time(action, 1)

    @abstractmethod
    def evict(self) -> None:
        """Push the operands out of the caches."""

    def bind(self, binding: Binding, arrays: Sequence[Any]) -> Call:
        """One call of the kernel on (A, B) or (A, B, C)."""
        return partial(binding.kernel.function, *arrays, **binding.keywords)

    def gpu(self) -> Gpu | None:
        return None

    def free_bytes(self) -> int | None:
        """The device's free memory, where it has its own."""
        return None

    def interpret(self, error: BaseException) -> GemmprofError | None:
        """A cause and remedy for one of the stack's own errors."""
        return None


def positional(binding: Binding, operands: int) -> list[Any]:
    """The parameters in the function's order, for compilers that are slow with keywords."""
    return [binding.keywords.get(p.name, p.default) for p in binding.kernel.arguments[operands:]]


def host_dtype(problem: Problem) -> np.dtype[Any]:
    return storage_dtype(problem.format.storage)


def storage_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        try:
            import ml_dtypes  # noqa: F401  (teaches NumPy the name)
        except ImportError as error:
            raise missing_extra("ml_dtypes, which bfloat16 needs,", "cuda13") from error
    return np.dtype(name)
