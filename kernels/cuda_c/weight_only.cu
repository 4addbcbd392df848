#include <cuda_fp16.h>

constexpr int GROUP = 128;  // weights that share a scale

__device__ unsigned times_plus(unsigned pair, float factor, float term) {
    half2 result = __hfma2(*(half2*)&pair, __float2half2_rn(factor), __float2half2_rn(term));
    return *(unsigned*)&result;
}

// A code placed in the low bits of the float16 1024 makes it 1024 + code, with no conversion.
// Eight codes of 4 bits give the pairs (0, 4), (1, 5), (2, 6) and (3, 7).
__device__ uint4 decode(unsigned word) {
    auto pair = [](unsigned codes, unsigned mask) {
        unsigned bits;  // (codes & mask) | 1024, as one instruction
        asm("lop3.b32 %0, %1, %2, 0x64006400, 0xEA;" : "=r"(bits) : "r"(codes), "r"(mask));
        return bits;
    };
    return make_uint4(
        times_plus(pair(word, 0x000F000F), 1, -1032),
        times_plus(pair(word, 0x00F000F0), 1 / 16.0f, -72),
        times_plus(pair(word >> 8, 0x000F000F), 1, -1032),
        times_plus(pair(word >> 8, 0x00F000F0), 1 / 16.0f, -72));
}

// Eight codes of 8 bits give their pairs in order.
__device__ uint4 decode(unsigned first, unsigned second) {
    auto pair = [](unsigned codes, unsigned bytes) {
        return times_plus(__byte_perm(codes, 0x64646464, bytes), 1, -1152);
    };
    return make_uint4(
        pair(first, 0x4140), pair(first, 0x4342), pair(second, 0x4140), pair(second, 0x4342));
}

// A sum may take its terms in any order, so eight inputs are put in that of the 4-bit codes.
__device__ uint4 reorder(uint4 x) {
    return make_uint4(__byte_perm(x.x, x.z, 0x5410), __byte_perm(x.x, x.z, 0x7632),
                      __byte_perm(x.y, x.w, 0x5410), __byte_perm(x.y, x.w, 0x7632));
}

// Adds 16 rows of weights times 8 rows of inputs, over 16 values of k. A thread has four of those
// for the weight rows `upper` and `lower`, and for one row of inputs.
__device__ void multiply(float (&sums)[4], uint2 upper, uint2 lower, uint2 x) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(x.x), "r"(x.y));
}

// Starts a copy to shared memory. The neighbouring warps want the rest of the 256 bytes.
__device__ void start_copy(uint4* target, const uint4* source) {
    asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16;"
                 :: "r"((unsigned)__cvta_generic_to_shared(target)), "l"(source) : "memory");
}

// C[m][n] = the sum over k of A[m][k] * (code[n][k] - 2^(BITS - 1)) * scales[n][k / GROUP].
// A block owns 16 * TILES values of n and 8 * BANDS of m. Its warps take the groups of k in turn.
// Each thread copies the codes that it will decode itself, so no barrier is needed.
template <int BITS, int TILES, int BANDS, int WARPS, int STAGES>
__global__ void __launch_bounds__(32 * WARPS) gemm_weight_only(
    const uint4* __restrict__ A, const uint4* __restrict__ codes, const half* __restrict__ scales,
    half* C, int M, int N, int K)
{
    constexpr int ROWS = 2 * TILES, LOADS = BITS / 4;  // a thread's 32 codes of a row and group
    extern __shared__ uint4 shared[];
    auto staged = (uint4(*)[ROWS][LOADS][32 * WARPS])(shared + threadIdx.x);
    int warp = threadIdx.x / 32, row = threadIdx.x % 32 / 4, quarter = threadIdx.x % 4;
    int first_n = blockIdx.x * 16 * TILES, first_m = blockIdx.y * 8 * BANDS, groups = K / GROUP;
    auto place = [&](int r, int group) {
        return min(first_n + 8 * r + row, N - 1) * groups + group;
    };
    auto fetch = [&](int group, int stage) {
        #pragma unroll
        for (int r = 0; r < ROWS; r++)
            #pragma unroll
            for (int l = 0; l < LOADS; l++)
                if (group < groups)
                    start_copy(staged[stage][r][l],
                               codes + ((size_t)place(r, group) * LOADS + l) * 4 + quarter);
        asm volatile("cp.async.commit_group;" ::: "memory");
    };

    #pragma unroll
    for (int stage = 0; stage < STAGES - 1; stage++) fetch(warp + stage * WARPS, stage);
    float totals[TILES][BANDS][4] = {};
    for (int group = warp, stage = 0; group < groups; group += WARPS, stage = (stage + 1) % STAGES) {
        uint4 x[BANDS][4];
        half scale[ROWS];
        #pragma unroll
        for (int r = 0; r < ROWS; r++) scale[r] = scales[place(r, group)];
        #pragma unroll
        for (int band = 0; band < BANDS; band++) {
            const uint4* inputs =
                A + ((size_t)min(first_m + 8 * band + row, M - 1) * groups + group) * 16;
            #pragma unroll
            for (int e = 0; e < 4; e++)
                x[band][e] = BITS == 4 ? reorder(inputs[4 * quarter + e])
                                       : inputs[e / 2 * 8 + 2 * quarter + e % 2];
        }
        fetch(group + (STAGES - 1) * WARPS, (stage + STAGES - 1) % STAGES);
        asm volatile("cp.async.wait_group %0;" :: "n"(STAGES - 1) : "memory");
        #pragma unroll
        for (int tile = 0; tile < TILES; tile++) {
            float sums[BANDS][4] = {};
            uint4 packed[2][LOADS];
            #pragma unroll
            for (int l = 0; l < 2 * LOADS; l++)
                packed[l / LOADS][l % LOADS] = *staged[stage][2 * tile + l / LOADS][l % LOADS];
            #pragma unroll
            for (int e = 0; e < 4; e++) {
                uint4 w[2];
                #pragma unroll
                for (int r = 0; r < 2; r++) {
                    const unsigned* words = (const unsigned*)packed[r];
                    if constexpr (BITS == 4) w[r] = decode(words[e]);
                    else w[r] = decode(words[2 * e], words[2 * e + 1]);
                }
                #pragma unroll
                for (int band = 0; band < BANDS; band++) {
                    multiply(sums[band], {w[0].x, w[0].y}, {w[1].x, w[1].y},
                             {x[band][e].x, x[band][e].y});
                    multiply(sums[band], {w[0].z, w[0].w}, {w[1].z, w[1].w},
                             {x[band][e].z, x[band][e].w});
                }
            }
            #pragma unroll
            for (int band = 0; band < BANDS; band++)
                #pragma unroll
                for (int s = 0; s < 4; s++)
                    totals[tile][band][s] += __half2float(scale[2 * tile + s / 2]) * sums[band][s];
        }
    }

    auto partial = (float(*)[8][16 * TILES + 4])shared;  // padded so that a warp hits every bank
    #pragma unroll
    for (int band = 0; band < BANDS; band++) {
        __syncthreads();
        #pragma unroll
        for (int tile = 0; tile < TILES; tile++)
            #pragma unroll
            for (int s = 0; s < 4; s++)
                partial[warp][2 * quarter + s % 2][16 * tile + s / 2 * 8 + row] =
                    totals[tile][band][s];
        __syncthreads();
        for (int cell = threadIdx.x; cell < 8 * 16 * TILES; cell += 32 * WARPS) {
            int i = cell / (16 * TILES), j = cell % (16 * TILES), m = first_m + 8 * band + i;
            float total = 0;
            #pragma unroll
            for (int other = 0; other < WARPS; other++) total += partial[other][i][j];
            if (m < M && first_n + j < N) C[(size_t)m * N + first_n + j] = __float2half(total);
        }
    }
}
