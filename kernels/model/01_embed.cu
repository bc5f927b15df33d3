// A token's first vector: its own row of one table, plus its position's row of another.
// Launch: 1-D blocks, enough of them to cover N.
#include <cuda_fp16.h>

__global__ void embed(const half* tokens, const float* positions, int token, int t, float* x,
                      int N) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < N) x[i] = __half2float(tokens[(size_t)token * N + i]) + positions[t * N + i];
}
