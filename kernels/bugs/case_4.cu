// Faulty on purpose: y = A @ x, with a thread for each row that loads four floats at a time.
// Launch: 1-D blocks, enough of them to cover M.
__global__ void case_4(const float* A, const float* x, float* y, int M, int N) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < M) {
        const float* a = A + row * N;
        int fours = N / 4;
        float sum = 0;
        for (int i = 0; i < fours; ++i) {
            float4 p = ((const float4*)a)[i];
            float4 q = ((const float4*)x)[i];
            sum += p.x * q.x + p.y * q.y + p.z * q.z + p.w * q.w;
        }
        for (int col = 4 * fours; col < N; ++col) {  // whatever is left over
            sum += a[col] * x[col];
        }
        y[row] = sum;
    }
}
