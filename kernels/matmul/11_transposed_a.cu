// A's tile is stored transposed and padded, so a thread's TM values of A lie side by side.
// Launch: blocks of THREADS threads, one for each BM x BN tile of C.
// Each matrix has under 2^31 elements.
#define BM 128  // a block's tile of C is BM x BN, and a phase takes BK steps along K
#define BN 128
#define BK 8
#define TM 8    // a thread's tile of C is TM x TN
#define TN 8
#define BLOCKS 2  // that we want to fit on a multiprocessor together
#define PAD 4   // the least that keeps each row on a 16-byte boundary
constexpr int THREADS = (BM / TM) * (BN / TN);

// One element of a matrix, or zero beyond its edge.
__device__ float load1(const float* matrix, int rows, int cols, int row, int col) {
    return (row < rows && col < cols) ? matrix[row * cols + col] : 0;
}

// Four neighbours in a row: with one load if all are there and their address allows it.
__device__ float4 load4(const float* matrix, int rows, int cols, int row, int col) {
    const float* first = matrix + row * cols + col;
    if (row < rows && col + 3 < cols && (size_t)first % 16 == 0) return *(const float4*)first;
    auto one = [&](int i) { return load1(matrix, rows, cols, row, col + i); };
    return {one(0), one(1), one(2), one(3)};
}

__global__ void __launch_bounds__(THREADS, BLOCKS)
transposed_a(const float* A, const float* B, float* C, int M, int N, int K) {
    __shared__ __align__(16) float tile_a[BK][BM + PAD];
    __shared__ __align__(16) float tile_b[BK][BN];
    int t = threadIdx.x, top = blockIdx.y * BM, left = blockIdx.x * BN;
    int y = t / (BN / TN) * TM, x = t % (BN / TN) * TN;  // our corner in the block's tile

    float sum[TM][TN] = {};
    for (int start = 0; start < K; start += BK) {
        for (int turn = 0; turn < BM * BK / 4 / THREADS; ++turn) {
            int slot = 4 * (turn * THREADS + t), m = slot / BK, k = slot % BK;
            float4 four = load4(A, M, K, top + m, start + k);
            tile_a[k][m] = four.x, tile_a[k + 1][m] = four.y;
            tile_a[k + 2][m] = four.z, tile_a[k + 3][m] = four.w;
        }
        for (int turn = 0; turn < BK * BN / 4 / THREADS; ++turn) {
            int slot = 4 * (turn * THREADS + t), k = slot / BN, n = slot % BN;
            *(float4*)&tile_b[k][n] = load4(B, K, N, start + k, left + n);
        }
        __syncthreads();

        #pragma unroll
        for (int k = 0; k < BK; ++k) {
            float a[TM], b[TN];
            for (int i = 0; i < TM; ++i) a[i] = tile_a[k][y + i];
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
