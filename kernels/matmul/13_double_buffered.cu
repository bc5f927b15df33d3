// Two sets of tiles take turns, so the next loads are under way while we multiply.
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
constexpr int WM = 4 * TM, WN = 8 * TN;  // a warp's tile of C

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
double_buffered(const float* A, const float* B, float* C, int M, int N, int K) {
    __shared__ __align__(16) float tile_a[2][BK][BM + PAD];
    __shared__ __align__(16) float tile_b[2][BK][BN];
    int t = threadIdx.x, top = blockIdx.y * BM, left = blockIdx.x * BN;
    int warp = t / 32, lane = t % 32;
    // Where our i-th row and our j-th column lie in the block's tile.
    auto y = [&](int i) { return warp / (BN / WN) * WM + i / 4 * 16 + lane / 8 * 4 + i % 4; };
    auto x = [&](int j) { return warp % (BN / WN) * WN + j / 4 * 32 + lane % 8 * 4 + j % 4; };

    float4 next_a[BM * BK / 4 / THREADS], next_b[BK * BN / 4 / THREADS];
    auto fetch = [&](int start) {  // from global memory to registers
        for (int turn = 0; turn < BM * BK / 4 / THREADS; ++turn) {
            int slot = 4 * (turn * THREADS + t);
            next_a[turn] = load4(A, M, K, top + slot / BK, start + slot % BK);
        }
        for (int turn = 0; turn < BK * BN / 4 / THREADS; ++turn) {
            int slot = 4 * (turn * THREADS + t);
            next_b[turn] = load4(B, K, N, start + slot / BN, left + slot % BN);
        }
    };
    auto stash = [&](int side) {  // from those registers to shared memory
        for (int turn = 0; turn < BM * BK / 4 / THREADS; ++turn) {
            int slot = 4 * (turn * THREADS + t), m = slot / BK, k = slot % BK;
            tile_a[side][k][m] = next_a[turn].x, tile_a[side][k + 1][m] = next_a[turn].y;
            tile_a[side][k + 2][m] = next_a[turn].z, tile_a[side][k + 3][m] = next_a[turn].w;
        }
        for (int turn = 0; turn < BK * BN / 4 / THREADS; ++turn) {
            int slot = 4 * (turn * THREADS + t);
            *(float4*)&tile_b[side][slot / BN][slot % BN] = next_b[turn];
        }
    };

    float sum[TM][TN] = {};
    fetch(0);
    for (int start = 0, side = 0; start < K; start += BK, side ^= 1) {
        stash(side);  // slower warps may still be reading the other side
        __syncthreads();
        fetch(start + BK);  // nothing waits for these loads until the next stash

        #pragma unroll
        for (int k = 0; k < BK; ++k) {
            float a[TM], b[TN];
            for (int i = 0; i < TM; ++i) a[i] = tile_a[side][k][y(i)];
            for (int j = 0; j < TN; ++j) b[j] = tile_b[side][k][x(j)];
            for (int i = 0; i < TM; ++i) {
                for (int j = 0; j < TN; ++j) sum[i][j] += a[i] * b[j];
            }
        }
    }
    #pragma unroll
    for (int i = 0; i < TM; ++i) {
        for (int j = 0; j < TN; ++j) {
            int row = top + y(i), col = left + x(j);
            if (row < M && col < N) C[row * N + col] = sum[i][j];
        }
    }
}
