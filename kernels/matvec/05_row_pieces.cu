// Each row is cut into pieces of `length` elements, and each piece has a block to itself.
// Launch row_pieces: blocks of THREADS threads, in a grid of M by the number of pieces.
// `parts` is pieces x M. Then launch add_pieces, with a thread for each row.
#define T float
#define THREADS 512
#define LOADS 4  // that a thread has under way at once

__global__ void row_pieces(const T* A, const T* x, T* parts, int M, int N, int length) {
    int t = threadIdx.x, row = blockIdx.x, begin = blockIdx.y * length;
    int count = min(length, N - begin);
    A += (size_t)row * N + begin, x += begin;

    T sum = 0;
    for (int start = t; start < count; start += LOADS * THREADS) {
        T a[LOADS] = {}, b[LOADS] = {};
        for (int i = 0; i < LOADS; ++i) {
            int col = start + i * THREADS;
            if (col < count) a[i] = __ldcs(&A[col]), b[i] = x[col];  // __ldcs: not worth caching
        }
        for (int i = 0; i < LOADS; ++i) sum += a[i] * b[i];
    }

    __shared__ T of_warp[THREADS / 32];
    for (int half = 16; half > 0; half /= 2) sum += __shfl_down_sync(0xffffffff, sum, half);
    if (t % 32 == 0) of_warp[t / 32] = sum;
    __syncthreads();
    if (t == 0) {
        T total = 0;
        for (int warp = 0; warp < THREADS / 32; ++warp) total += of_warp[warp];
        parts[(size_t)blockIdx.y * M + row] = total;
    }
}

__global__ void add_pieces(const T* parts, T* y, int M, int pieces) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < M) {
        T sum = 0;
        for (int piece = 0; piece < pieces; ++piece) sum += parts[(size_t)piece * M + row];
        y[row] = sum;
    }
}
