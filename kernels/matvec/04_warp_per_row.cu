// One warp for each row. Its lanes add up their partial sums with shuffles.
// Launch: blocks of 32 x any number of rows, a 1-D grid of them to cover M.
#define T float

__global__ void warp_per_row(const T* A, const T* x, T* y, int M, int N) {
    int lane = threadIdx.x;
    int row = blockIdx.x * blockDim.y + threadIdx.y;
    if (row < M) {  // alike for the whole warp, so all 32 lanes reach the shuffles
        const T* a = A + (size_t)row * N;
        T sum = 0;
        for (int col = lane; col < N; col += 32) {
            sum += a[col] * x[col];
        }
        for (int half = 16; half > 0; half /= 2) {
            sum += __shfl_down_sync(0xffffffff, sum, half);
        }
        if (lane == 0) {
            y[row] = sum;
        }
    }
}
