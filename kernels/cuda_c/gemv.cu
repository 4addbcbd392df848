#include <cuda_fp16.h>

// Sums are float for half and float, and double for double.
template <typename T> struct Wide { typedef float type; };
template <> struct Wide<double> { typedef double type; };

// RUN neighbouring elements, loaded by one instruction.
template <typename T, int RUN> struct alignas(RUN * sizeof(T)) Run { T at[RUN]; };

// The matrix is read once, so it need not stay in any cache.
template <typename R> __device__ R stream(const R* address) {
    if constexpr (sizeof(R) == 16) {
        int4 bits = __ldcs((const int4*)address);
        return *(R*)&bits;
    } else {
        return *address;
    }
}

// y = x B. A block owns a strip of LANES * RUN columns, and its threads share the rows of it.
template <typename T, int RUN, int LANES, int THREADS, int LOADS>
__global__ void __launch_bounds__(THREADS) gemv_columns(
    const T* __restrict__ x, const T* __restrict__ B, T* y, int N, int K)
{
    typedef typename Wide<T>::type Sum;
    constexpr int ROWS = THREADS / LANES, WIDTH = LANES * RUN;
    int lane = threadIdx.x % LANES, column = blockIdx.x * WIDTH + lane * RUN;
    Sum sums[RUN] = {};
    for (int first = threadIdx.x / LANES; first < K && column < N; first += LOADS * ROWS) {
        Run<T, RUN> b[LOADS];
        T scale[LOADS];
        #pragma unroll
        for (int n = 0; n < LOADS; n++) {  // every load starts before the first is used
            int k = min(first + n * ROWS, K - 1);
            b[n] = stream((const Run<T, RUN>*)(B + (size_t)k * N + column));
            scale[n] = x[k];
        }
        #pragma unroll
        for (int n = 0; n < LOADS; n++)
            #pragma unroll
            for (int e = 0; e < RUN; e++)
                if (first + n * ROWS < K) sums[e] += (Sum)scale[n] * (Sum)b[n].at[e];
    }
    __shared__ Sum partial[THREADS / 32][WIDTH];
    #pragma unroll
    for (int e = 0; e < RUN; e++) {
        for (int step = LANES; step < 32; step *= 2) sums[e] += __shfl_xor_sync(~0u, sums[e], step);
        if (threadIdx.x % 32 < LANES) partial[threadIdx.x / 32][lane * RUN + e] = sums[e];
    }
    __syncthreads();
    for (int j = threadIdx.x; j < WIDTH && blockIdx.x * WIDTH + j < N; j += THREADS) {
        Sum total = 0;
        for (int warp = 0; warp < THREADS / 32; warp++) total += partial[warp][j];
        y[blockIdx.x * WIDTH + j] = (T)total;
    }
}

// y = A x. A warp owns a row.
template <typename T, int RUN>
__global__ void gemv_rows(const T* __restrict__ A, const T* __restrict__ x, T* y, int M, int K) {
    typedef typename Wide<T>::type Sum;
    int row = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
    if (row >= M) return;
    Sum total = 0;
    #pragma unroll 8
    for (int k = threadIdx.x % 32 * RUN; k < K; k += 32 * RUN) {
        Run<T, RUN> a = stream((const Run<T, RUN>*)(A + (size_t)row * K + k));
        Run<T, RUN> b = *(const Run<T, RUN>*)(x + k);
        #pragma unroll
        for (int e = 0; e < RUN; e++) total += (Sum)a.at[e] * (Sum)b.at[e];
    }
    for (int step = 1; step < 32; step *= 2) total += __shfl_xor_sync(~0u, total, step);
    if (threadIdx.x % 32 == 0) y[row] = (T)total;
}
