// WIDTH threads share each row, and add up their partial sums as a tree in shared memory.
// Launch: WIDTH x ROWS blocks, a 1-D grid of them to cover M. WIDTH is a power of two.
#define T float
#define WIDTH 128
#define ROWS 2

__global__ void block_tree(const T* A, const T* x, T* y, int M, int N) {
    __shared__ T partial[ROWS][WIDTH];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.x * ROWS + ty;

    T sum = 0;
    if (row < M) {
        const T* a = A + (size_t)row * N;
        for (int col = tx; col < N; col += WIDTH) {  // neighbours read neighbouring elements
            sum += a[col] * x[col];
        }
    }
    partial[ty][tx] = sum;

    for (int half = WIDTH / 2; half > 0; half /= 2) {
        __syncthreads();  // each level reads what the level before it wrote
        if (tx < half) {
            partial[ty][tx] += partial[ty][tx + half];
        }
    }
    if (tx == 0 && row < M) {
        y[row] = partial[ty][0];
    }
}
