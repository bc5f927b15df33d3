// 16 tokens through a layer: C = A @ W.T. A block has 8 rows of W, and its warps share out K.
#include <cuda_fp16.h>

__global__ void mma_skinny(const uint4* W, const uint4* A, float* C, int N, int K) {
    __shared__ float parts[8][128];
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32, g = lane / 4, pitch = K / 8;
    float d[4] = {};
    for (int k = 4 * warp + lane % 4; k < pitch; k += blockDim.x / 8) {
        uint4 w = W[(size_t)(blockIdx.x * 8 + g) * pitch + k], up = A[g * pitch + k], low = A[(g + 8) * pitch + k];
        auto mma = [&](unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1) {
            asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
                " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
        };
        mma(up.x, low.x, up.y, low.y, w.x, w.y), mma(up.z, low.z, up.w, low.w, w.z, w.w);
    }
    for (int i = 0; i < 4; ++i) parts[warp][(g + i / 2 * 8) * 8 + lane % 4 * 2 + i % 2] = d[i];
    __syncthreads();
    if (threadIdx.x >= 128) return;
    float sum = 0;
    for (int w = 0; w < blockDim.x / 32; ++w) sum += parts[w][threadIdx.x];
    C[threadIdx.x / 8 * N + blockIdx.x * 8 + threadIdx.x % 8] = sum;
}
