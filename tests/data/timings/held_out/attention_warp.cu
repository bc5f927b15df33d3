// A warp for each query, with D / 32 columns in each lane.
#define D 64
#define CAUSAL 1

__global__ void attention_warp(const float* Q, const float* K, const float* V, float* out, int N) {
    size_t first = (size_t)blockIdx.y * N * D + threadIdx.x % 32;
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
    float q[D / 32], o[D / 32] = {}, most = -INFINITY, total = 0;
    for (int d = 0; d < D / 32; ++d) q[d] = Q[first + row * D + 32 * d] * rsqrtf(D);
    for (int j = 0; j < (CAUSAL ? row + 1 : N); ++j) {
        float s = 0;
        for (int d = 0; d < D / 32; ++d) s += q[d] * K[first + j * D + 32 * d];
        for (int step = 16; step > 0; step /= 2) s += __shfl_xor_sync(~0u, s, step);
        float best = fmaxf(most, s), shrink = __expf(most - best), weight = __expf(s - best);
        most = best, total = total * shrink + weight;
        for (int d = 0; d < D / 32; ++d) o[d] = o[d] * shrink + weight * V[first + j * D + 32 * d];
    }
    for (int d = 0; d < D / 32; ++d) out[first + row * D + 32 * d] = o[d] / total;
}
