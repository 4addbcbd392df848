// gemmprof perf --kernel tiles.cu:solve
// gemmprof sweep --kernel tiles.cu:tiles --param ROWS=1,2,4,8 --param COLUMNS=2,4,8 --N 2048
#ifndef ROWS
#define ROWS 4  // of C, for each thread
#define COLUMNS 4
#define DEPTH 16
#endif
#define SIDE 16  // of a block

extern "C" __global__ void tiles(const float* A, const float* B, float* C, int M, int N, int K) {
    __shared__ float a[DEPTH][SIDE * ROWS + 1], b[DEPTH][SIDE * COLUMNS];
    int top = blockIdx.y * SIDE * ROWS, left = blockIdx.x * SIDE * COLUMNS;
    int x = threadIdx.x, y = threadIdx.y, thread = y * SIDE + x;
    float sums[ROWS][COLUMNS] = {};
    for (int start = 0; start < K; start += DEPTH) {
        for (int at = thread; at < SIDE * ROWS * DEPTH; at += SIDE * SIDE) {
            int i = top + at / DEPTH, k = start + at % DEPTH;
            a[at % DEPTH][at / DEPTH] = i < M && k < K ? A[i * K + k] : 0;
        }
        for (int at = thread; at < SIDE * COLUMNS * DEPTH; at += SIDE * SIDE) {
            int k = start + at / (SIDE * COLUMNS), j = left + at % (SIDE * COLUMNS);
            b[k - start][j - left] = k < K && j < N ? B[k * N + j] : 0;
        }
        __syncthreads();
        for (int k = 0; k < DEPTH; k++)
            for (int i = 0; i < ROWS; i++)
                for (int j = 0; j < COLUMNS; j++)
                    sums[i][j] += a[k][y + i * SIDE] * b[k][x + j * SIDE];
        __syncthreads();
    }
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < COLUMNS; j++)
            if (top + y + i * SIDE < M && left + x + j * SIDE < N)
                C[(top + y + i * SIDE) * N + left + x + j * SIDE] = sums[i][j];
}

void solve(const float* A, const float* B, float* C, int M, int N, int K) {
    dim3 block(SIDE, SIDE);
    dim3 grid((N + SIDE * COLUMNS - 1) / (SIDE * COLUMNS), (M + SIDE * ROWS - 1) / (SIDE * ROWS));
    tiles<<<grid, block>>>(A, B, C, M, N, K);
}
