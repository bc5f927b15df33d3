// Attention by mma.sync, with nothing fetched ahead. A warp has 16 queries, and meets 64 keys at a time.
#include <cuda_fp16.h>
#define D 64
#define CAUSAL 1
#define WARPS 4

__device__ void mma(float* d, const unsigned* a, const unsigned* b) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
#define LOAD(HOW, r, row)                                                                   \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" HOW ".shared.b16 {%0, %1, %2, %3}, [%4];"  \
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])                           \
                 : "r"((unsigned)__cvta_generic_to_shared(row)) : "memory")

__global__ void __launch_bounds__(32 * WARPS)
attention_mma(const half* Q, const half* K, const half* V, half* out, int N) {
    __shared__ __align__(16) half keys[64][D + 8], values[64][D + 8];
    size_t head = (size_t)blockIdx.y * N * D;
    int t = threadIdx.x, lane = t % 32, top = blockIdx.x * 16 * WARPS;
    int row = top + t / 32 * 16 + lane / 4, col = lane % 4 * 2;
    unsigned q[D / 16][4];
    #pragma unroll
    for (int i = 0; i < D / 4; ++i)
        q[i / 4][i % 4] = *(const unsigned*)&Q[head + (row + i % 2 * 8) * D + i / 2 * 8 + col];
    float o[D / 8][4] = {}, most[2] = {-INFINITY, -INFINITY}, total[2] = {};
    for (int start = 0; start < (CAUSAL ? top + 16 * WARPS : N); start += 64) {
        __syncthreads();
        for (int i = 8 * t; i < 64 * D; i += 256 * WARPS) {
            *(int4*)&keys[i / D][i % D] = *(const int4*)&K[head + start * D + i];
            *(int4*)&values[i / D][i % D] = *(const int4*)&V[head + start * D + i];
        }
        __syncthreads();
        float s[8][4] = {};
        unsigned b[4], p[4][4];
        #pragma unroll
        for (int i = 0; i < D / 4; ++i) {
            int n = i % 4, d = i / 4;
            LOAD("", b, &keys[16 * n + lane / 16 * 8 + lane % 8][16 * d + lane / 8 % 2 * 8]);
            mma(s[2 * n], q[d], b), mma(s[2 * n + 1], q[d], b + 2);
        }
        #pragma unroll
        for (int h = 0; h < 2; ++h) {
            float best = most[h];
            #pragma unroll
            for (int i = 0; i < 16; ++i) {
                float& score = s[i / 2][2 * h + i % 2];
                bool is_hidden = CAUSAL && start + i / 2 * 8 + col + i % 2 > row + 8 * h;
                score = is_hidden ? -INFINITY : score * (1.44269504f * rsqrtf(D));
                best = fmaxf(best, score);
            }
            for (int step = 1; step <= 2; step *= 2) best = fmaxf(best, __shfl_xor_sync(~0u, best, step));
            float shrink = exp2f(most[h] - best);
            most[h] = best, total[h] *= shrink;
            for (int j = 0; j < D / 8; ++j) o[j][2 * h] *= shrink, o[j][2 * h + 1] *= shrink;
            #pragma unroll
            for (int j = 0; j < 8; ++j) {
                float left = exp2f(s[j][2 * h] - best), right = exp2f(s[j][2 * h + 1] - best);
                total[h] += left + right;
                *(half2*)&p[j / 2][j % 2 * 2 + h] = __floats2half2_rn(left, right);
            }
        }
        #pragma unroll
        for (int i = 0; i < D / 4; ++i) {
            int n = i / (D / 16), d = i % (D / 16);
            LOAD(".trans", b, &values[16 * n + lane % 16][16 * d + lane / 16 * 8]);
            mma(o[2 * d], p[n], b), mma(o[2 * d + 1], p[n], b + 2);
        }
    }
    #pragma unroll
    for (int h = 0; h < 2; ++h) {
        for (int step = 1; step <= 2; step *= 2) total[h] += __shfl_xor_sync(~0u, total[h], step);
        float share = 1 / total[h];
        for (int j = 0; j < D / 8; ++j)
            *(half2*)&out[head + (row + 8 * h) * D + 8 * j + col] =
                __floats2half2_rn(o[j][2 * h] * share, o[j][2 * h + 1] * share);
    }
}
