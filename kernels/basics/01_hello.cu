// Every thread runs the same code, and finds out from built-in variables which thread it is.
// Launch: any 1-D grid of 1-D blocks. Keep it small: each thread prints a line.
__global__ void hello() {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    printf("block %d, thread %d: my index is %d\n", blockIdx.x, threadIdx.x, i);
}
