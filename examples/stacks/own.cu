// gemmprof perf --kernel own.cu:matmul [--backend pycuda]
extern "C" __global__ void matmul(const float* A, const float* B, float* C, int M, int N, int K) {
    int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
    if (i >= M || j >= N) return;
    float total = 0;
    for (int k = 0; k < K; k++) total += A[i * K + k] * B[k * N + j];
    C[i * N + j] = total;
}
