"""gemmprof perf --kernel own_pycuda.py:matmul"""

from pathlib import Path

import numpy as np
import pycuda.autoinit  # noqa: F401
from pycuda.compiler import SourceModule

module = SourceModule(Path(__file__).with_name("own.cu").read_text(), no_extern_c=True)
kernel = module.get_function("matmul")


def matmul(A, B, C):
    (M, K), N = A.shape, B.shape[1]
    kernel(A, B, C, *np.int32([M, N, K]), block=(16, 16, 1), grid=(-(-N // 16), -(-M // 16)))
