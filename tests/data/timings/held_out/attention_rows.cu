// A block for each query, with its row of scores in shared memory. A head has 64 columns.
#define CAUSAL 1

__global__ void attention_rows(const float* Q, const float* K, const float* V, float* out, int N) {
    extern __shared__ float scores[];
    __shared__ float q[64], parts[128], totals[128];
    size_t head = (size_t)blockIdx.y * N * 64;
    int t = threadIdx.x, row = blockIdx.x, keys = CAUSAL ? row + 1 : N;
    if (t < 64) q[t] = Q[head + row * 64 + t] / 8;
    __syncthreads();
    float most = -INFINITY, total = 0, sum = 0;
    for (int j = t; j < keys; j += 128) {
        float s = 0;
        for (int d = 0; d < 16; ++d) {
            float4 k = ((const float4*)&K[head + j * 64])[d];
            s += q[4 * d] * k.x + q[4 * d + 1] * k.y + q[4 * d + 2] * k.z + q[4 * d + 3] * k.w;
        }
        scores[j] = s, most = fmaxf(most, s);
    }
    parts[t] = most;
    for (int step = 64; step > 0; step /= 2) {
        __syncthreads();
        if (t < step) parts[t] = fmaxf(parts[t], parts[t + step]);
    }
    __syncthreads();
    most = parts[0];
    for (int j = t; j < keys; j += 128) scores[j] = expf(scores[j] - most);
    __syncthreads();
    for (int j = t / 64; j < keys; j += 2) sum += scores[j] * V[head + j * 64 + t % 64], total += scores[j];
    parts[t] = sum, totals[t] = total;
    __syncthreads();
    if (t < 64) out[head + row * 64 + t] = (sum + parts[t + 64]) / (total + totals[t + 64]);
}
