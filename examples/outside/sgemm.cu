// A CUDA C++ program that tells gemmprof its shape and its own timings.
//   nvcc -O2 -arch=native sgemm.cu -o sgemm && gemmprof perf -- ./sgemm 2048
#include <cstdio>
#include <cstdlib>

__global__ void sgemm(const float* A, const float* B, float* C, int N) {
    int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
    if (i >= N || j >= N) return;
    float total = 0;
    for (int k = 0; k < N; k++) total += A[(size_t)i * N + k] * B[(size_t)k * N + j];
    C[(size_t)i * N + j] = total;
}

int main(int argc, char** argv) {
    int N = argc > 1 ? atoi(argv[1]) : 1024;
    size_t count = (size_t)N * N;
    float *data, milliseconds[4];
    cudaEvent_t start, stop;
    cudaDeviceProp gpu;
    cudaGetDeviceProperties(&gpu, 0);
    cudaMalloc(&data, 3 * count * sizeof(float));
    cudaMemset(data, 0, 3 * count * sizeof(float));
    cudaEventCreate(&start);
    cudaEventCreate(&stop);
    for (float& elapsed : milliseconds) {
        cudaEventRecord(start);
        sgemm<<<dim3((N + 31) / 32, (N + 7) / 8), dim3(32, 8)>>>(data, data + count, data + 2 * count, N);
        cudaEventRecord(stop);
        cudaEventSynchronize(stop);
        cudaEventElapsedTime(&elapsed, start, stop);
    }
    if (cudaError_t error = cudaGetLastError()) {
        fprintf(stderr, "%s\n", cudaGetErrorString(error));
        return 1;
    }
    // The first call is a warm-up.
    printf("{\"gemmprof\": {\"N\": %d, \"gpu\": \"%s\", \"seconds\": [%g, %g, %g]}}\n", N, gpu.name,
           milliseconds[1] / 1e3, milliseconds[2] / 1e3, milliseconds[3] / 1e3);
}
