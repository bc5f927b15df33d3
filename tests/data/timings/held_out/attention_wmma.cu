// Attention by WMMA, with the scores and the sums in shared memory. Two lanes share a row's softmax.
#include <mma.h>
using namespace nvcuda::wmma;
#define CAUSAL 1
struct Shared { half keys[64][72], values[64][72], p[64][72]; float s[64][68], o[64][68]; };

__global__ void __launch_bounds__(128) attention_wmma(const half* Q, const half* K, const half* V, half* out, int N) {
    extern __shared__ __align__(32) Shared shared[];
    auto& [keys, values, p, s, o] = shared[0];
    size_t head = (size_t)blockIdx.y * N * 64;
    int t = threadIdx.x, top = blockIdx.x * 64, y = t / 32 * 16, row = t / 2;
    fragment<matrix_a, 16, 16, 16, half, row_major> q[4], a;
    fragment<accumulator, 16, 16, 16, float> sum;
    for (int k = 0; k < 4; ++k) load_matrix_sync(q[k], &Q[head + (top + y) * 64 + 16 * k], 64);
    for (int j = t % 2; j < 64; j += 2) o[row][j] = 0;
    float most = -INFINITY, total = 0;
    for (int start = 0; start < (CAUSAL ? top + 64 : N); start += 64) {
        __syncthreads();
        for (int i = 8 * t; i < 4096; i += 1024) {
            *(int4*)&keys[i / 64][i % 64] = *(const int4*)&K[head + start * 64 + i];
            *(int4*)&values[i / 64][i % 64] = *(const int4*)&V[head + start * 64 + i];
        }
        __syncthreads();
        for (int n = 0; n < 64; n += 16) {
            fragment<matrix_b, 16, 16, 16, half, col_major> b;
            fill_fragment(sum, 0.0f);
            for (int k = 0; k < 4; ++k) load_matrix_sync(b, &keys[n][16 * k], 72), mma_sync(sum, q[k], b, sum);
            store_matrix_sync(&s[y][n], sum, 68, mem_row_major);
        }
        __syncwarp();
        float best = most, mine[32];
        for (int i = 0; i < 32; ++i) {
            int j = 2 * i + t % 2;
            mine[i] = CAUSAL && start + j > top + row ? -INFINITY : s[row][j] / 8;
            best = fmaxf(best, mine[i]);
        }
        best = fmaxf(best, __shfl_xor_sync(~0u, best, 1));
        float shrink = __expf(most - best);
        most = best, total *= shrink;
        for (int i = 0; i < 32; ++i) {
            float weight = __expf(mine[i] - best);
            total += weight, p[row][2 * i + t % 2] = __float2half(weight), o[row][2 * i + t % 2] *= shrink;
        }
        __syncwarp();
        for (int n = 0; n < 64; n += 16) {
            fragment<matrix_b, 16, 16, 16, half, row_major> b;
            load_matrix_sync(sum, &o[y][n], 68, mem_row_major);
            for (int k = 0; k < 64; k += 16) {
                load_matrix_sync(a, &p[y][k], 72), load_matrix_sync(b, &values[k][n], 72);
                mma_sync(sum, a, b, sum);
            }
            store_matrix_sync(&o[y][n], sum, 68, mem_row_major);
        }
    }
    __syncwarp();
    total += __shfl_xor_sync(~0u, total, 1);
    for (int j = t % 2; j < 64; j += 2) out[head + (top + row) * 64 + j] = __float2half(o[row][j] / total);
}
