// gemmprof explain --kernel own.c:naive
// gemmprof sweep --kernel own.c:tiled --param TILE=16..256:x2
#define TILE 64
#define MIN(a, b) ((a) < (b) ? (a) : (b))

void naive(int n, const float *A, const float *B, float *C) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            float sum = 0;
            for (int k = 0; k < n; k++)
                sum += A[i * n + k] * B[k * n + j];
            C[i * n + j] = sum;
        }
}

void reordered(int n, const float *A, const float *B, float *restrict C) {
    for (int i = 0; i < n; i++)
        for (int k = 0; k < n; k++)
            for (int j = 0; j < n; j++)
                C[i * n + j] += A[i * n + k] * B[k * n + j];
}

void tiled(int n, const float *A, const float *B, float *restrict C) {
    for (int k0 = 0; k0 < n; k0 += TILE)
        for (int j0 = 0; j0 < n; j0 += TILE)
            for (int i = 0; i < n; i++)
                for (int k = k0; k < MIN(k0 + TILE, n); k++)
                    for (int j = j0; j < MIN(j0 + TILE, n); j++)
                        C[i * n + j] += A[i * n + k] * B[k * n + j];
}
