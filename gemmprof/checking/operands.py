"""Seeded inputs and the result, each between guard bands."""

import math
import zlib
from typing import Any

import numpy as np

from ..backends.base import Backend, HostArray, host_dtype
from ..core import units
from ..core.errors import InputError, UnavailableError
from ..core.problem import GROUP, Problem
from ..hardware import cpu
from ..worker.steps import marked
from .weights import fill_quantized

GUARD_BYTES = 1 << 16  # whole pages, so that the arrays keep their alignment
CHUNK = 1 << 18  # elements made at once: temporaries stay small whatever the problem
MEAN_SQUARE = 7 / 12  # of a value uniform in [0.5, 1]


def check_memory(backend: Backend, problem: Problem) -> None:
    """Refuse a problem that will not fit, allowing on the host for a second copy of the result."""
    free = backend.free_bytes()
    if free is not None and problem.dense_bytes > free:
        raise UnavailableError(
            f"{problem} needs {units.size(problem.dense_bytes)} on the GPU; "
            f"{units.size(free)} is free.",
            f"Choose a smaller size: a square up to N={_largest(free / 3, problem)} fits.",
        )
    needed = problem.dense_bytes + math.prod(problem.shapes[2]) * problem.format.itemsize
    if needed > (available := cpu.available_memory()):
        raise InputError(
            f"{problem} needs {units.size(needed)} of memory; {units.size(available)} is free.",
            f"Choose a smaller size: a square up to N={_largest(available / 4, problem)} fits.",
        )


def _largest(matrix_bytes: float, problem: Problem) -> int:
    return math.isqrt(int(matrix_bytes / problem.format.itemsize / problem.batch)) // 64 * 64


def fill_random(array: HostArray, generator: np.random.Generator) -> None:
    """Random signs, and sizes from 0.5 to 1: no term of a sum is too small to be missed."""
    flat = array.reshape(-1)
    precision: Any = np.float64 if array.itemsize == 8 else np.float32
    for start in range(0, flat.size, CHUNK):
        values = generator.random(min(CHUNK, flat.size - start), precision) - 0.5
        flat[start : start + CHUNK] = values + np.copysign(precision(0.5), values)


class Operands:
    """A, B and C in a backend's memory, with the inputs also on the host."""

    def __init__(self, backend: Backend, problem: Problem, seed: int) -> None:
        check_memory(backend, problem)
        self.backend, self.problem, self.seed = backend, problem, seed
        self.dtype = host_dtype(problem)
        self._guard = GUARD_BYTES // self.dtype.itemsize
        self._whole = [
            backend.allocate(math.prod(shape) + 2 * self._guard, self.dtype)
            for shape in problem.shapes
        ]
        self.arrays = [
            whole[self._guard : -self._guard].reshape(shape)
            for whole, shape in zip(self._whole, problem.shapes, strict=True)
        ]
        self.inputs: list[HostArray] = [
            array if backend.memory == "host" else np.empty(array.shape, self.dtype)
            for array in self.arrays[:2]
        ]
        sizes = problem.K * problem.format.weight_bits // 8, problem.K // GROUP
        self.weights = tuple(  # B's codes and scales, in a quantised format
            backend.allocate(problem.N * size, np.dtype(kind)).reshape(problem.N, size)
            for size, kind in zip(sizes, ("uint8", "float16"), strict=True)
            if problem.format.weight_bits
        )
        self.round = -1
        self._sums: list[int] = []

    def renew(self) -> None:
        """New values in the same buffers, so that a result kept from before is wrong."""
        self.round += 1
        generator = np.random.default_rng([self.seed, self.round])
        for host in self.inputs[: 1 if self.weights else 2]:
            fill_random(host, generator)
        if self.weights:
            packed = fill_quantized(self.inputs[1], self.problem.format.weight_bits, generator)
            for array, host in zip(self.weights, packed, strict=True):
                self.backend.upload(array, host)
        self._sums = [_checksum(host) for host in self.inputs]
        with marked("upload"):
            for array, host in zip(self.arrays, self.inputs, strict=False):
                self.backend.upload(array, host)
            for band in self._bands().values():
                self.backend.upload(band, self._pattern())
            self.backend.synchronize()

    def _bands(self) -> dict[str, Any]:
        return {
            f"{side} {name}": band
            for name, whole in zip("ABC", self._whole, strict=True)
            for side, band in (("before", whole[: self._guard]), ("after", whole[-self._guard :]))
        }

    def _pattern(self) -> HostArray:
        """A signalling NaN: reading it spoils the result, and adding to it changes its bits."""
        infinity = np.full(self._guard, np.inf, self.dtype).view(f"u{self.dtype.itemsize}")
        return np.asarray(infinity + 1).view(self.dtype)

    def damage(self) -> str | None:
        """What the kernel changed that it must not, if anything."""
        intact = _checksum(self._pattern())
        for place, band in self._bands().items():
            if _checksum(self.backend.download(band)) != intact:
                return f"It wrote out of bounds, just {place}."
        for name, array, expected in zip("AB", self.arrays, self._sums, strict=False):
            if _checksum(self.backend.download(array)) != expected:
                return f"It changed its input {name}."
        return None


def _checksum(array: HostArray) -> int:
    return zlib.crc32(array.reshape(-1).view(np.uint8).data)
