// Each thread computes a TM x TN tile of C in registers: TM + TN loads feed TM * TN products.
// Launch: blocks of THREADS threads, one for each BM x BN tile of C.
// Each matrix has under 2^31 elements.
#define BM 128  // a block's tile of C is BM x BN, and a phase takes BK steps along K
#define BN 128
#define BK 8
#define TM 8    // a thread's tile of C is TM x TN
#define TN 8
#define BLOCKS 2  // that we want to fit on a multiprocessor together
constexpr int THREADS = (BM / TM) * (BN / TN);

// One element of a matrix, or zero beyond its edge.
__device__ float load1(const float* matrix, int rows, int cols, int row, int col) {
    return (row < rows && col < cols) ? matrix[row * cols + col] : 0;
}

__global__ void __launch_bounds__(THREADS, BLOCKS)
register_tiles(const float* A, const float* B, float* C, int M, int N, int K) {
    __shared__ float tile_a[BM][BK];
    __shared__ float tile_b[BK][BN];
    int t = threadIdx.x, top = blockIdx.y * BM, left = blockIdx.x * BN;
    int y = t / (BN / TN) * TM, x = t % (BN / TN) * TN;  // our corner in the block's tile

    float sum[TM][TN] = {};
    for (int start = 0; start < K; start += BK) {
        for (int turn = 0; turn < BM * BK / THREADS; ++turn) {
            int slot = turn * THREADS + t, m = slot / BK, k = slot % BK;
            tile_a[m][k] = load1(A, M, K, top + m, start + k);
        }
        for (int turn = 0; turn < BK * BN / THREADS; ++turn) {
            int slot = turn * THREADS + t, k = slot / BN, n = slot % BN;
            tile_b[k][n] = load1(B, K, N, start + k, left + n);
        }
        __syncthreads();

        #pragma unroll
        for (int k = 0; k < BK; ++k) {
            float a[TM], b[TN];
            for (int i = 0; i < TM; ++i) a[i] = tile_a[y + i][k];
            for (int j = 0; j < TN; ++j) b[j] = tile_b[k][x + j];
            for (int i = 0; i < TM; ++i) {
                for (int j = 0; j < TN; ++j) sum[i][j] += a[i] * b[j];
            }
        }
        __syncthreads();
    }
    #pragma unroll
    for (int i = 0; i < TM; ++i) {
        for (int j = 0; j < TN; ++j) {
            int row = top + y + i, col = left + x + j;
            if (row < M && col < N) C[row * N + col] = sum[i][j];
        }
    }
}
