// C (M by N) = A (M by K) times B (K by N), row-major, with blockIdx.z over the batch.
#define TILE 32

__global__ void gemm_naive(const REAL* A, const REAL* B, REAL* C, int M, int N, int K) {
    int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
    if (i >= M || j >= N) return;
    size_t row = (size_t)blockIdx.z * M + i;
    const REAL *a = A + row * K, *b = B + (size_t)blockIdx.z * K * N + j;
    REAL total = 0;
    for (int k = 0; k < K; k++, b += N) total += a[k] * *b;
    C[row * N + j] = total;
}

__global__ void gemm_shared(const REAL* A, const REAL* B, REAL* C, int M, int N, int K) {
    __shared__ REAL a[TILE][TILE], b[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y, j = blockIdx.x * TILE + x, i = blockIdx.y * TILE + y;
    size_t row = (size_t)blockIdx.z * M + i, first = (size_t)blockIdx.z * K;
    REAL total = 0;
    for (int k0 = 0; k0 < K; k0 += TILE) {
        a[y][x] = i < M && k0 + x < K ? A[row * K + k0 + x] : 0;
        b[y][x] = j < N && k0 + y < K ? B[(first + k0 + y) * N + j] : 0;
        __syncthreads();
        for (int k = 0; k < TILE; k++) total += a[y][k] * b[k][x];
        __syncthreads();
    }
    if (i < M && j < N) C[row * N + j] = total;
}
