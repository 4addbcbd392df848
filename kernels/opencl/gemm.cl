// C (M by N) = A (M by K) times B (K by N), row-major. Axis 0 runs over columns, so that
// neighbouring work-items read neighbouring elements, axis 1 over rows and axis 2 over the batch.
#define TILE 16

__kernel void opencl_naive(
    __global const REAL* A, __global const REAL* B, __global REAL* C, int M, int N, int K)
{
    long j = get_global_id(0), i = get_global_id(1), n = get_global_id(2);
    if (i >= M || j >= N) return;
    A += (n * M + i) * K;
    B += n * K * N + j;
    REAL total = 0;
    for (int k = 0; k < K; k++, B += N) total += A[k] * *B;
    C[(n * M + i) * N + j] = total;
}

__kernel void opencl_local(
    __global const REAL* A, __global const REAL* B, __global REAL* C, int M, int N, int K)
{
    __local REAL a[TILE][TILE], b[TILE][TILE];
    int x = get_local_id(0), y = get_local_id(1);
    long j = get_global_id(0), i = get_global_id(1), n = get_global_id(2);
    REAL total = 0;
    for (int k0 = 0; k0 < K; k0 += TILE) {
        a[y][x] = i < M && k0 + x < K ? A[(n * M + i) * K + k0 + x] : 0;
        b[y][x] = j < N && k0 + y < K ? B[(n * K + k0 + y) * N + j] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++) total += a[y][k] * b[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (i < M && j < N) C[(n * M + i) * N + j] = total;
}
