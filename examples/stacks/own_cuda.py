"""gemmprof perf --kernel own_cuda.py:matmul"""

from numba import cuda, float32


@cuda.jit
def matmul(A, B, C):
    j, i = cuda.grid(2)
    if i < C.shape[0] and j < C.shape[1]:
        total = float32(0)
        for k in range(A.shape[1]):
            total += A[i, k] * B[k, j]
        C[i, j] = total
