"""The CPU baseline: NumPy's matmul, which calls the BLAS that NumPy was built with."""

from typing import Any

import numpy as np

from gemmprof import kernel


@kernel(name="numpy", rung=99, backend="numpy", parallel=True, overwrites=True, batched=True)
def blas(A: Any, B: Any, C: Any) -> None:
    np.matmul(A, B, out=C)
