"""gemmprof perf --kernel own_triton.py:matmul --param BLOCK_M=128"""

import triton
import triton.language as tl


@triton.jit
def matmul(
    a, b, c, M, N, K, stride_am, stride_bk, stride_cm,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
    PRECISION: tl.constexpr = "ieee",
):  # fmt: skip
    i = (tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M))[:, None]
    j = (tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N))[None, :]
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, K, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        left = tl.load(a + i * stride_am + k[None, :], (i < M) & (k[None, :] < K), 0.0)
        right = tl.load(b + k[:, None] * stride_bk + j, (k[:, None] < K) & (j < N), 0.0)
        total = tl.dot(left, right, total, input_precision=PRECISION)
    tl.store(c + i * stride_cm + j, total, (i < M) & (j < N))
