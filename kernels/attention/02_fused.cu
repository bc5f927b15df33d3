// Causal attention in one kernel. A thread has a query, and meets the keys one at a time.
// Launch: blocks of TILE threads, on a grid of (tiles of queries, heads). A head has 64 columns.
#include <cuda_fp16.h>
#define TILE 64

__global__ void fused(const half* Q, const half* K, const half* V, half* out, int N) {
    __shared__ __align__(16) float keys[TILE][64], values[TILE][64];
    size_t head = (size_t)blockIdx.y * N * 64;
    int top = blockIdx.x * TILE, row = top + threadIdx.x;

    float q[64], o[64] = {}, most = -INFINITY, total = 0;
    for (int d = 0; d < 64; ++d) q[d] = (float)Q[head + min(row, N - 1) * 64 + d] / 8;

    for (int start = 0; start <= top; start += TILE) {  // later tiles are all in the future
        int count = min(TILE, N - start);
        for (int i = threadIdx.x; i < count * 64; i += TILE) {
            keys[i / 64][i % 64] = K[head + start * 64 + i];
            values[i / 64][i % 64] = V[head + start * 64 + i];
        }
        __syncthreads();
        for (int j = 0; j < count && start + j <= row; ++j) {
            float s = 0;
            for (int d = 0; d < 64; ++d) s += q[d] * keys[j][d];
            float new_most = fmaxf(most, s);
            float shrink = __expf(most - new_most), weight = __expf(s - new_most);
            most = new_most;
            total = total * shrink + weight;
            for (int d = 0; d < 64; ++d) o[d] = o[d] * shrink + weight * values[j][d];
        }
        __syncthreads();
    }
    if (row < N) {
        for (int d = 0; d < 64; ++d) out[head + row * 64 + d] = o[d] / total;
    }
}
