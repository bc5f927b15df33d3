// y = W @ x in bytes, with a warp for each row.
__global__ void gemv_dp4a(const int4* W, const int4* x, int* y, int N) {
    int row = blockIdx.x * blockDim.y + threadIdx.y, sum = 0;
    for (int i = threadIdx.x; i < N / 16; i += 32) {
        int4 w = W[(size_t)row * (N / 16) + i], v = x[i];
        sum = __dp4a(w.x, v.x, __dp4a(w.y, v.y, __dp4a(w.z, v.z, __dp4a(w.w, v.w, sum))));
    }
    for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    if (threadIdx.x == 0) y[row] = sum;
}
