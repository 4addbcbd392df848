// gemmprof perf --kernel own.cl:matmul
__kernel void matmul(int M, int N, int K, __global const float* A, __global const float* B, __global float* C) {
    int j = get_global_id(0), i = get_global_id(1);
    if (i >= M || j >= N) return;
    float total = 0;
    for (int k = 0; k < K; k++) total += A[i * K + k] * B[k * N + j];
    C[i * N + j] = total;
}
