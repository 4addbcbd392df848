"""Launch a bare CUDA kernel on scratch memory, and see which part of C it gets right.

A and B are the same symmetric matrix, so the product is the same for every order of memory.
"""

from functools import cache
from typing import Any, NamedTuple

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
UNTOUCHED = 0x7FC5A5A5
# What a kernel leaves in shared memory is still there for the next one of the same process.
SHARED_MEMORY = """
extern "C" __global__ void visit(unsigned untouched, int words, int* used) {
    extern __shared__ volatile unsigned memory[];
    for (int i = threadIdx.x; i < words; i += blockDim.x) {
        if (!used) memory[i] = untouched;
        else if (memory[i] != untouched) atomicMax(used, 4 * i + 4);
    }
    for (long long start = clock64(); clock64() - start < 200000;) {}  // so that each gets a block
}
"""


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


@cache
def _visit() -> Any:
    kernel = cupy.RawKernel(SHARED_MEMORY, "visit")
    kernel.max_dynamic_shared_size_bytes = _attribute("MaxSharedMemoryPerBlockOptin")
    return kernel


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

    def shared_bytes_used(self, grid: Dims, block: Dims) -> int:
        most, used = _attribute("MaxSharedMemoryPerBlockOptin"), cupy.zeros(1, cupy.int32)
        shape = ((2 * _attribute("MultiProcessorCount"),), (256,))
        fixed = (np.uint32(UNTOUCHED), np.int32(most // 4))
        _visit()(*shape, (*fixed, np.uintp(0)), shared_mem=most)
        self._launch(grid, block, self.most_shared_bytes)
        _visit()(*shape, (*fixed, used), shared_mem=most)
        return max(int(used.get()[0]) - (most - self.most_shared_bytes), 0)

    def _launch(self, grid: Dims, block: Dims, shared_bytes: int) -> None:
        with deadline(LONGEST_S):
            cuda_runtime.launcher(self._library, self._arguments, grid, block, shared_bytes)()
            self._backend.synchronize()
