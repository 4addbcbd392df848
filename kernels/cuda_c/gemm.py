"""The kernels of gemm.cu under two stacks: the speed belongs to the kernel, not to its launcher."""

from gemmprof import kernel
from gemmprof.toolbox import SourceKernel

from ..grid import SQUARE_TILES

cupy_raw = kernel(rung=320, backend="cupy", **SQUARE_TILES)(
    SourceKernel.beside(__file__, "gemm.cu", "gemm_shared")
)
"""Shared-memory tiles in CUDA C, as a CuPy RawKernel."""

pycuda_naive = kernel(rung=330, backend="pycuda", **SQUARE_TILES)(
    SourceKernel.beside(__file__, "gemm.cu", "gemm_naive")
)
"""One thread for each element of C, in CUDA C."""

pycuda_shared = kernel(rung=340, backend="pycuda", **SQUARE_TILES)(
    SourceKernel.beside(__file__, "gemm.cu", "gemm_shared")
)
"""Shared-memory tiles in CUDA C."""
