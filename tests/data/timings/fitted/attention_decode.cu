// One query for each head attends to a cache of N keys and N values, of 128 halves each.
#include <cuda_fp16.h>
struct alignas(8) Four { half at[4]; };

__global__ void attention_decode(const Four* cache, const Four* Q, float* out, int N) {
    __shared__ float sums[32][128], mosts[32], totals[32];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;
    const Four *keys = cache + (size_t)blockIdx.x * 2 * N * 32 + lane, *values = keys + N * 32;
    Four q = Q[blockIdx.x * 32 + lane];
    float o[4] = {}, most = -INFINITY, total = 0;
    for (int j = warp; j < N; j += warps) {
        Four k = keys[j * 32], v = values[j * 32];
        float s = 0;
        for (int d = 0; d < 4; ++d) s += __half2float(q.at[d]) * __half2float(k.at[d]);
        for (int step = 16; step > 0; step /= 2) s += __shfl_xor_sync(~0u, s, step);
        s *= 0.08838835f;
        float best = fmaxf(most, s), shrink = __expf(most - best), weight = __expf(s - best);
        most = best, total = total * shrink + weight;
        for (int d = 0; d < 4; ++d) o[d] = o[d] * shrink + weight * __half2float(v.at[d]);
    }
    for (int d = 0; d < 4; ++d) sums[warp][4 * lane + d] = o[d];
    if (lane == 0) mosts[warp] = most, totals[warp] = total;
    __syncthreads();
    if (threadIdx.x >= 128) return;
    float sum = 0, all = 0;
    for (int w = 0; w < warps; ++w) most = fmaxf(most, mosts[w]);
    for (int w = 0; w < warps; ++w) {
        float weight = __expf(mosts[w] - most);
        sum += weight * sums[w][threadIdx.x], all += weight * totals[w];
    }
    out[blockIdx.x * 128 + threadIdx.x] = sum / all;
}
