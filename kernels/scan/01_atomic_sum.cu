// The sum of x, with one atomic addition for each element.
// Launch: 1-D blocks, enough of them to cover n. The total must start at zero.
__global__ void atomic_sum(const int* x, int* total, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(total, x[i]);
}
