"""cuBLAS's GEMM on CuPy arrays, with the precision stated rather than left to the environment."""

from typing import Any

import cupy
import numpy as np
from cupy_backends.cuda.libs import cublas

DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}  # cudaDataType
COMPUTE_32F, COMPUTE_64F, COMPUTE_TF32 = 68, 70, 77  # cublasComputeType_t
DEFAULT_ALGORITHM = -1
# Sums stay in float32 throughout, even where cuBLAS splits K for a 16-bit result.
FULL_PRECISION_SUMS = 16
_SCALARS = {size: np.array([1, 0], f"f{size}") for size in (4, 8)}


def gemm(A: Any, B: Any, C: Any, tf32: bool = False) -> None:
    """C = A @ B for C-contiguous matrices, or batches of them."""
    (M, K), N = A.shape[-2:], B.shape[-1]
    kind, double = DATA_TYPES[C.dtype.name], C.dtype.itemsize == 8
    compute = COMPUTE_64F if double else COMPUTE_TF32 if tf32 else COMPUTE_32F
    scalars = _SCALARS[8 if double else 4]
    one, zero = scalars.ctypes.data, scalars.ctypes.data + scalars.itemsize
    handle = cupy.cuda.device.get_cublas_handle()
    # cuBLAS is column-major, so it is asked for the transpose: Bᵀ Aᵀ.
    shape = (handle, 0, 0, N, M, K, one)
    b, a, c = (B.data.ptr, kind, N), (A.data.ptr, kind, K), (C.data.ptr, kind, N)
    mode = cublas.getMathMode(handle)
    cublas.setMathMode(handle, FULL_PRECISION_SUMS)
    try:
        if C.ndim == 2:
            cublas.gemmEx(*shape, *b, *a, zero, *c, compute, DEFAULT_ALGORITHM)
        else:
            operands = (*b, K * N, *a, M * K, zero, *c, M * N, len(C))
            cublas.gemmStridedBatchedEx(*shape, *operands, compute, DEFAULT_ALGORITHM)
    finally:
        cublas.setMathMode(handle, mode)
