// Faulty on purpose: y = A @ x, with a block for each row whose threads add to one total.
// Launch: M blocks of any size.
__global__ void case_5(const float* A, const float* x, float* y, int M, int N) {
    int row = blockIdx.x;
    if (threadIdx.x == 0) {
        y[row] = 0;
    }
    __syncthreads();

    float sum = 0;
    for (int col = threadIdx.x; col < N; col += blockDim.x) {
        sum += A[row * N + col] * x[col];
    }
    y[row] += sum;
}
