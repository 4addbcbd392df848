"""The first two GPU ideas in OpenCL C, for any device. The kernels are in gemm.cl."""

from gemmprof import kernel
from gemmprof.toolbox import SourceKernel

from ..grid import SQUARE_TILES

opencl_naive = kernel(rung=350, backend="opencl", **SQUARE_TILES)(
    SourceKernel.beside(__file__, "gemm.cl", "opencl_naive")
)
"""One work-item for each element of C."""

opencl_local = kernel(rung=360, backend="opencl", **SQUARE_TILES)(
    SourceKernel.beside(__file__, "gemm.cl", "opencl_local")
)
"""Tiles of A and B staged in local memory."""
