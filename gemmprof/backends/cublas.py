"""cuBLAS's GEMM on CuPy arrays, with the precision stated rather than left to the environment."""

from typing import Any

import cupy
import numpy as np
from cupy_backends.cuda.libs import cublas

from .arrays import as_bits

DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}  # cudaDataType
COMPUTE_32F, COMPUTE_64F, COMPUTE_TF32 = 68, 70, 77  # cublasComputeType_t
DEFAULT_ALGORITHM = -1
# Sums stay in float32 throughout, even where cuBLAS splits K for a 16-bit result.
FULL_PRECISION_SUMS = 16
_SCALARS = {size: np.array([1, 0], f"f{size}") for size in (4, 8)}


def _placed(matrix: Any) -> tuple[bool, int]:
    """Whether it is column-major, and its leading dimension."""
    (rows, columns), (down, across) = matrix.shape[-2:], matrix.strides[-2:]
    if columns == 1 or across == matrix.itemsize:
        return False, max(down // matrix.itemsize, columns)
    return True, max(across // matrix.itemsize, rows)


def gemm(A: Any, B: Any, C: Any, tf32: bool = False) -> None:
    """C = A @ B for matrices, or batches of them. One with no adjacent elements is copied."""
    if A.itemsize == 1:
        from . import cublas_lt

        cublas_lt.gemm(A, B, C)
        return
    A, B = (x if x.itemsize in x.strides[-2:] else cupy.ascontiguousarray(x) for x in (A, B))
    if C.itemsize not in C.strides[-2:]:
        gemm(A, B, result := cupy.empty(C.shape, C.dtype), tf32)
        as_bits(C)[...] = as_bits(result)
        return
    if _placed(C)[0]:
        A, B, C = (matrix.swapaxes(-1, -2) for matrix in (B, A, C))
    (M, K), N = A.shape[-2:], B.shape[-1]
    (flip_a, lda), (flip_b, ldb), (_, ldc) = map(_placed, (A, B, C))
    kind, double = DATA_TYPES[C.dtype.name], C.dtype.itemsize == 8
    compute = COMPUTE_64F if double else COMPUTE_TF32 if tf32 else COMPUTE_32F
    scalars = _SCALARS[8 if double else 4]
    one, zero = scalars.ctypes.data, scalars.ctypes.data + scalars.itemsize
    handle = cupy.cuda.device.get_cublas_handle()
    # cuBLAS is column-major, so it is asked for the transpose: Bᵀ Aᵀ.
    shape = (handle, int(flip_b), int(flip_a), N, M, K, one)
    b, a, c = (B.data.ptr, kind, ldb), (A.data.ptr, kind, lda), (C.data.ptr, kind, ldc)
    mode = cublas.getMathMode(handle)
    cublas.setMathMode(handle, FULL_PRECISION_SUMS)
    try:
        if C.ndim == 2:
            cublas.gemmEx(*shape, *b, *a, zero, *c, compute, DEFAULT_ALGORITHM)
        else:
            step_a, step_b, step_c = (one.strides[0] // one.itemsize for one in (A, B, C))
            operands = (*b, step_b, *a, step_a, zero, *c, step_c, len(C))
            cublas.gemmStridedBatchedEx(*shape, *operands, compute, DEFAULT_ALGORITHM)
    finally:
        cublas.setMathMode(handle, mode)
