// y = x, by a grid of any size: each thread takes an element, and then steps on by the whole grid.
// Launch: any 1-D grid of 1-D blocks. n is under 2^30.
__global__ void copy_floats(const float* x, float* y, int n) {
    int threads = gridDim.x * blockDim.x;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += threads) {
        y[i] = x[i];
    }
}
