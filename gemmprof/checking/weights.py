"""Seeded weights for the int8 and int4 formats."""

import numpy as np

from ..backends.base import HostArray
from ..core.problem import GROUP

COLUMNS_AT_ONCE = 256


def fill_quantized(B: HostArray, bits: int, generator: np.random.Generator) -> list[HostArray]:
    """Random codes and scales, with B set to exactly the float16 values that they stand for.

    Row n of the codes is column n of B, with the lower k in the lower bits of a byte:
    B[k, n] = (code - 2**(bits - 1)) * scales[n, k // GROUP].
    """
    (K, N), middle = B.shape, 1 << bits - 1
    codes = generator.integers(0, 256, (N, K * bits // 8), np.uint8)
    scales = (generator.integers(4, 8, (N, K // GROUP)) / (4 * middle)).astype(np.float16)
    for start in range(0, N, COLUMNS_AT_ONCE):
        part = slice(start, start + COLUMNS_AT_ONCE)
        values = codes[part] if bits == 8 else np.stack([codes[part] & 15, codes[part] >> 4], -1)
        grouped = values.reshape(len(values), -1, GROUP).astype(np.float32) - middle
        B[:, part] = (grouped * scales[part, :, None]).reshape(-1, K).T
    return [codes, scales]
