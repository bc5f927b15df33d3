// z = x + y, with one thread for each element.
// Launch: 1-D blocks, enough of them to cover n.
__global__ void add(const float* x, const float* y, float* z, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {  // the last block may have threads to spare
        z[i] = x[i] + y[i];
    }
}
