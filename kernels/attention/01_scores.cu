// Causal attention in three launches, with every head's N x N scores in global memory.
// Launch: the products on 16 x 16 blocks, with the head in z; the softmax on a warp for each row.
#include <cuda_fp16.h>

// C = A @ B for each head, by lesson 06's tiles. B[k][col] is at k * down + col * across.
template <class In, class Out>
__device__ void tiled(const In* A, const half* B, Out* C, int M, int N, int K,
                      int down, int across) {
    __shared__ float tile_a[16][16], tile_b[16][16];
    size_t head = blockIdx.z;
    A += head * M * K, B += head * K * N, C += head * M * N;
    int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * 16 + ty, col = blockIdx.x * 16 + tx;
    float sum = 0;
    for (int start = 0; start < K; start += 16) {
        bool has_a = row < M && start + tx < K, has_b = start + ty < K && col < N;
        tile_a[ty][tx] = has_a ? (float)A[(size_t)row * K + start + tx] : 0;
        tile_b[ty][tx] = has_b ? (float)B[(start + ty) * down + col * across] : 0;
        __syncthreads();
        for (int k = 0; k < 16; ++k) sum += tile_a[ty][k] * tile_b[k][tx];
        __syncthreads();
    }
    if (row < M && col < N) C[(size_t)row * N + col] = sum;
}

__global__ void scores(const half* Q, const half* K, float* S, int N) {
    tiled(Q, K, S, N, N, 64, 1, 64);
}

__global__ void causal_softmax(float* S, int N) {
    int lane = threadIdx.x, row = blockIdx.x;
    float* s = S + ((size_t)blockIdx.y * N + row) * N;
    float most = -INFINITY, total = 0;
    for (int j = lane; j <= row; j += 32) most = fmaxf(most, s[j]);
    for (int d = 16; d > 0; d /= 2) most = fmaxf(most, __shfl_xor_sync(0xffffffff, most, d));
    for (int j = lane; j <= row; j += 32) total += __expf((s[j] - most) / 8);
    for (int d = 16; d > 0; d /= 2) total += __shfl_xor_sync(0xffffffff, total, d);
    for (int j = lane; j < N; j += 32) s[j] = j <= row ? __expf((s[j] - most) / 8) / total : 0;
}

__global__ void mix(const float* P, const half* V, half* out, int N) {
    tiled(P, V, out, N, 64, N, 64, 1);
}
