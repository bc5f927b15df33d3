// C = A @ B.T in int8 by mma.sync. The next tiles wait in registers, and plain loads fill the fragments.
#define TILE 128
constexpr int W = TILE / 2, TURNS = TILE / 32;

__global__ void __launch_bounds__(128) mma_int8(const int4* A, const int4* B, int* C, int M, int N, int K) {
    __shared__ __align__(16) int tile_a[TILE][20], tile_b[TILE][20];
    int t = threadIdx.x, g = t % 32 / 4, e = t % 4, y = t / 64 * W, x = t / 32 % 2 * W, pitch = K / 16;
    A += (blockIdx.y * TILE + t / 4) * pitch + e, B += (blockIdx.x * TILE + t / 4) * pitch + e;
    int4 next_a[TURNS], next_b[TURNS];
    for (int i = 0; i < TURNS; ++i) next_a[i] = A[32 * i * pitch], next_b[i] = B[32 * i * pitch];
    int sums[W / 16][W / 8][4] = {};
    for (int start = 4; start <= pitch; start += 4) {
        for (int i = 0; i < TURNS; ++i) {
            *(int4*)&tile_a[32 * i + t / 4][4 * e] = next_a[i];
            *(int4*)&tile_b[32 * i + t / 4][4 * e] = next_b[i];
        }
        __syncthreads();
        if (start < pitch)
            for (int i = 0; i < TURNS; ++i) next_a[i] = A[32 * i * pitch + start], next_b[i] = B[32 * i * pitch + start];
        #pragma unroll
        for (int k = 0; k < 16; k += 8)
            #pragma unroll
            for (int i = 0; i < W / 16; ++i)
                #pragma unroll
                for (int j = 0; j < W / 8; ++j) {
                    int *d = sums[i][j], *a = &tile_a[y + 16 * i + g][k + e], *b = &tile_b[x + 8 * j + g][k + e];
                    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"
                        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                        : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
                        : "r"(a[0]), "r"(a[160]), "r"(a[4]), "r"(a[164]), "r"(b[0]), "r"(b[4]));
                }
        __syncthreads();
    }
    C += (blockIdx.y * TILE + y + g) * N + blockIdx.x * TILE + x + 2 * e;
    #pragma unroll
    for (int i = 0; i < W / 8; ++i)
        #pragma unroll
        for (int j = 0; j < W / 8; ++j)
            *(int2*)&C[8 * i * N + 8 * j] = {sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]};
}
