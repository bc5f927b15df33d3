// Faulty on purpose: y = A @ x, with a block for each row and a tree for any block size.
// Launch: M blocks of WIDTH threads.
#define WIDTH 48

__global__ void case_3(const float* A, const float* x, float* y, int M, int N) {
    __shared__ float partial[WIDTH];
    int tx = threadIdx.x, row = blockIdx.x;

    float sum = 0;
    for (int col = tx; col < N; col += WIDTH) {
        sum += A[row * N + col] * x[col];
    }
    partial[tx] = sum;

    for (int count = WIDTH; count > 0; count = (count + 1) / 2) {
        __syncthreads();
        int other = tx + (count + 1) / 2;
        if (other < count) {
            partial[tx] += partial[other];
        }
    }
    if (tx == 0) {
        y[row] = partial[0];
    }
}
