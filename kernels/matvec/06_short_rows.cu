// A short row would leave most of a warp idle, so each row has only LANES lanes.
// Launch: blocks of LANES x (256 / LANES) threads, a 1-D grid of them to cover M.
#define T float
#define LANES 4  // a power of two, up to 32
#define WIDTH 4  // elements to a load; it must be 1 unless x and every row start on 16 bytes

struct alignas(WIDTH == 4 ? 16 : sizeof(T)) Run { T at[WIDTH]; };

__global__ void short_rows(const T* A, const T* x, T* y, int M, int N) {
    int row = blockIdx.x * blockDim.y + threadIdx.y;
    T sum = 0;
    if (row < M) {
        #pragma unroll 4
        for (int col = threadIdx.x * WIDTH; col < N; col += LANES * WIDTH) {
            Run a = *(const Run*)&A[(size_t)row * N + col], b = *(const Run*)&x[col];
            for (int w = 0; w < WIDTH; ++w) sum += a.at[w] * b.at[w];
        }
    }
    // A warp has several rows, of which some may lie beyond M, so this is outside the guard.
    for (int half = LANES / 2; half > 0; half /= 2) sum += __shfl_down_sync(0xffffffff, sum, half);
    if (row < M && threadIdx.x == 0) y[row] = sum;
}
