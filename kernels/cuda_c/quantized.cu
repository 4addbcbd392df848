#include <cuda_fp16.h>

constexpr int GROUP = 128;  // weights that share a scale

// A code masked in place within the low 24 bits of a word, and read as a float, is the subnormal
// number code * 2^(shift - 149). So a weight needs no conversion: x is scaled instead, once for all
// of a block's rows. This multiply-add is spelt out because the compiler's flushes subnormals.
__device__ float add_product(unsigned code, float x, float total) {
    asm("fma.rn.f32 %0, %1, %2, %0;" : "+f"(total) : "f"(__uint_as_float(code)), "f"(x));
    return total;
}

// y[n] = the sum over k of x[k] * (code[n][k] - 2^(BITS - 1)) * scales[n][k / GROUP].
// A block owns ROWS values of n, and each thread 16 bytes of every one of those rows at a time.
template <int BITS, int ROWS, int THREADS>
__global__ void __launch_bounds__(THREADS) gemv_quantized(
    const half* __restrict__ x, const uint4* __restrict__ codes, const half* __restrict__ scales,
    half* y, int N, int K)
{
    constexpr int IN_WORD = 32 / BITS, RUN = 4 * IN_WORD;
    constexpr unsigned MASK = (1 << BITS) - 1;
    float sums[ROWS] = {};
    for (int run = threadIdx.x; run < K / RUN; run += THREADS) {
        uint4 packed[ROWS], inputs[RUN / 8];
        half scale[ROWS];
        #pragma unroll
        for (int r = 0; r < ROWS; r++) {
            size_t n = min(blockIdx.x * ROWS + r, N - 1);
            packed[r] = __ldcs(codes + n * (K / RUN) + run);
            scale[r] = scales[n * (K / GROUP) + run / (GROUP / RUN)];
        }
        #pragma unroll
        for (int part = 0; part < RUN / 8; part++) inputs[part] = ((const uint4*)x)[run * (RUN / 8) + part];
        float dots[ROWS] = {}, plain = 0;
        #pragma unroll
        for (int e = 0; e < RUN; e++) {
            int place = e % IN_WORD * BITS, down = place < 24 ? 0 : 16, shift = place - down;
            float input = __half2float(((half*)inputs)[e]), scaled = input * (0x1p100f / (1 << shift));
            plain += input;
            #pragma unroll
            for (int r = 0; r < ROWS; r++) {
                unsigned word = ((unsigned*)&packed[r])[e / IN_WORD] >> down;
                dots[r] = add_product(word & MASK << shift, scaled, dots[r]);
            }
        }
        #pragma unroll
        for (int r = 0; r < ROWS; r++)
            sums[r] += __half2float(scale[r]) * (dots[r] * 0x1p49f - plain * (1 << BITS - 1));
    }
    __shared__ float partial[THREADS / 32][ROWS];
    #pragma unroll
    for (int r = 0; r < ROWS; r++) {
        for (int step = 1; step < 32; step *= 2) sums[r] += __shfl_xor_sync(~0u, sums[r], step);
        if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32][r] = sums[r];
    }
    __syncthreads();
    if (threadIdx.x < ROWS && blockIdx.x * ROWS + threadIdx.x < N) {
        float total = 0;
        for (int warp = 0; warp < THREADS / 32; warp++) total += partial[warp][threadIdx.x];
        y[blockIdx.x * ROWS + threadIdx.x] = __float2half(total);
    }
}
