"""Launch a bare CUDA kernel on scratch memory, and see which part of C it gets right.

A and B are the same symmetric matrix, so the product is the same for every order of memory.
"""

from functools import cache
from typing import NamedTuple

import cupy
import numpy as np

from ..backends.base import Backend, Binding, HostArray, host_dtype
from ..core.kernel import Dims
from ..worker.steps import deadline
from . import cuda_runtime
from .cuda import CudaKernel

SIDE = 512  # two of the largest tiles
ROOM = 8  # matrices' worth of memory for each operand, which starts at the second
LONGEST_S = 10.0  # with a wrong block, a kernel can loop for ever
ROUGHNESS = 0.02  # as much as bfloat16 may lose


class Footprint(NamedTuple):
    """The rectangle at the start of C's memory that a launch filled, and nothing else."""

    rows: int
    columns: int
    is_right: bool


@cache
def _input_and_product() -> tuple[HostArray, HostArray]:
    upper = np.triu(np.random.default_rng(0).random((SIDE, SIDE)) < 0.4)
    matrix = (upper | upper.T).astype(np.float32)
    return matrix, matrix @ matrix


def _attribute(name: str) -> int:
    return int(cupy.cuda.Device().attributes[name])


class Scratch:
    def __init__(self, kernel: CudaKernel, binding: Binding, backend: Backend) -> None:
        """The binding is for a square of `SIDE`."""
        self._backend, self._library = backend, kernel.open(binding)
        dtype = host_dtype(binding.problem)
        dtypes = (dtype, dtype, np.dtype(binding.convention.result_dtype or dtype))
        self._wholes = [backend.allocate(ROOM * SIDE**2, one) for one in dtypes]
        self._operands = [whole[SIDE**2 : 2 * SIDE**2] for whole in self._wholes]
        for whole, operand in zip(self._wholes[:2], self._operands, strict=False):
            whole.data.memset(0, whole.nbytes)
            backend.upload(operand, _input_and_product()[0].astype(dtype).ravel())
        self._arguments = kernel.device_arguments(binding, self._operands)

    @property
    def most_shared_bytes(self) -> int:
        static: int = self._library.gemmprof_static_shared()
        return _attribute("MaxSharedMemoryPerBlockOptin") - static

    def footprint(self, grid: Dims, block: Dims, shared_bytes: int) -> Footprint | None:
        self._wholes[2].data.memset(0, self._wholes[2].nbytes)
        self._launch(grid, block, shared_bytes)
        result = self._backend.download(self._operands[2]).astype(np.float32).reshape(SIDE, SIDE)
        written = result != 0  # no element of the product is 0
        rows, columns = int(written[:, 0].sum()), int(written[0].sum())
        if not (rows and written[:rows, :columns].all() and written.sum() == rows * columns):
            return None
        expected = _input_and_product()[1][:rows, :columns]
        return Footprint(rows, columns, np.allclose(result[:rows, :columns], expected, ROUGHNESS))

    @property
    def smaller_shared_sizes(self) -> list[int]:
        """The usual ones, and those at which one more block fits a multiprocessor; descending."""
        per_sm, most = _attribute("MaxSharedMemoryPerMultiprocessor"), self.most_shared_bytes
        taken = per_sm - most  # in each block, by the driver and by static arrays
        fitting = [(per_sm // blocks - taken) // 128 * 128 for blocks in range(2, 17)]
        usual = [factor << power for power in range(7, 17) for factor in (2, 3)]
        return sorted({size for size in fitting + usual if 0 < size < most}, reverse=True)

    def _launch(self, grid: Dims, block: Dims, shared_bytes: int) -> None:
        with deadline(LONGEST_S):
            cuda_runtime.launcher(self._library, self._arguments, grid, block, shared_bytes)()
            self._backend.synchronize()
