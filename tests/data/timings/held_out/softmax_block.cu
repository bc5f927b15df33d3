__global__ void softmax_block(const float* in, float* out, int rows, int cols) {
    __shared__ float scratch[1024];
    const float* x = in + blockIdx.x * cols;
    float* y = out + blockIdx.x * cols;
    int t = threadIdx.x;
    float m = -1e30f;
    for (int j = t; j < cols; j += blockDim.x) m = fmaxf(m, x[j]);
    scratch[t] = m;
    __syncthreads();
    for (int s = blockDim.x / 2; s > 0; s >>= 1) {
        if (t < s) scratch[t] = fmaxf(scratch[t], scratch[t + s]);
        __syncthreads();
    }
    m = scratch[0];
    __syncthreads();
    float sum = 0;
    for (int j = t; j < cols; j += blockDim.x) sum += y[j] = expf(x[j] - m);
    scratch[t] = sum;
    __syncthreads();
    for (int s = blockDim.x / 2; s > 0; s >>= 1) {
        if (t < s) scratch[t] += scratch[t + s];
        __syncthreads();
    }
    for (int j = t; j < cols; j += blockDim.x) y[j] /= scratch[0];
}
