"""The textbook tiled product: three loops over tiles, and three within one."""

from numba import njit


@njit
def tile_demo(A, B, C, B1=32):
    M, K = A.shape
    N = B.shape[1]
    for i0 in range(0, M, B1):
        for j0 in range(0, N, B1):
            for k0 in range(0, K, B1):
                for i in range(i0, min(i0 + B1, M)):
                    for j in range(j0, min(j0 + B1, N)):
                        total = 0.0
                        for k in range(k0, min(k0 + B1, K)):
                            total += A[i, k] * B[k, j]
                        C[i, j] += total
