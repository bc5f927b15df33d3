// A thread for each query. All the lanes of a warp read the same key and value from global memory.
#define D 64
#define CAUSAL 0

__global__ void attention_thread(const float* Q, const float* K, const float* V, float* out, int N) {
    size_t head = (size_t)blockIdx.y * N * D;
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    float q[D], o[D] = {}, most = -INFINITY, total = 0;
    for (int d = 0; d < D; ++d) q[d] = Q[head + row * D + d] * rsqrtf(D);
    for (int j = 0; j < (CAUSAL ? row + 1 : N); ++j) {
        float s = 0;
        for (int d = 0; d < D; ++d) s += q[d] * K[head + j * D + d];
        float best = fmaxf(most, s), shrink = expf(most - best), weight = expf(s - best);
        most = best, total = total * shrink + weight;
        for (int d = 0; d < D; ++d) o[d] = o[d] * shrink + weight * V[head + j * D + d];
    }
    for (int d = 0; d < D; ++d) out[head + row * D + d] = o[d] / total;
}
