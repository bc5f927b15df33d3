// Causal attention on tensor cores. A warp has STRIPS x 16 queries, and meets 64 keys at a time.
// Launch: blocks of 128 threads, on a grid of (heads, tiles of 64 * STRIPS queries). A head has 64
// columns. It needs an A100 or newer.
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#define STRIPS 2
using Tile = half[64][64];
constexpr float SCALE = 1.44269504f / 8;  // exp(s / 8) is 2 to the power of s * SCALE

// ---- The tools of lessons 19 and 20 ----

__device__ half* piece(Tile& tile, int row, int p) { return &tile[row][8 * (p ^ row % 8)]; }

// Start copying 64 rows. Past the end we repeat the last one, which the causal mask will hide.
__device__ void fetch(Tile& tile, const half* from, int start, int N) {
    for (int i = 0; i < 4; ++i) {
        int row = 16 * i + threadIdx.x / 8, p = threadIdx.x % 8;
        const half* source = &from[min(start + row, N - 1) * 64 + 8 * p];
        __pipeline_memcpy_async(piece(tile, row, p), source, 16);
    }
}

template <bool TRANSPOSED>
__device__ void load_squares(unsigned (&r)[4], const half* row) {
    unsigned at = __cvta_generic_to_shared(row);
    if (TRANSPOSED) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(at) : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(at) : "memory");
    }
}

__device__ void mma(float (&d)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ unsigned two_halves(float x, float y) {
    half2 pair = __floats2half2_rn(x, y);
    return *(unsigned*)&pair;
}

__device__ float power_of_two(float x) {  // one instruction, where exp2f takes several
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// ---- The two steps ----

// A lane's share of the warp's rows of 64 numbers. Element [m][j][i] is in strip m, at row
// lane / 4 + 8 * (i / 2) and column 8 * j + lane % 4 * 2 + i % 2.
using Sums = float[STRIPS][8][4];
using Halves = unsigned[STRIPS][4][4];  // the same in pairs of halves, 16 columns to a fragment

// sums += a @ tile for the values, and a @ tile.T for the keys.
template <bool VALUES>
__device__ void multiply(Sums& sums, const Halves& a, Tile& tile) {
    int lane = threadIdx.x % 32, odd = lane / 8 % 2, upper = lane / 16;
    #pragma unroll
    for (int k = 0; k < 4; ++k) {
        #pragma unroll
        for (int n = 0; n < 4; ++n) {
            unsigned b[4];
            // A row of the tile is a token: k counts those for the values, and n for the keys.
            int row = VALUES ? 16 * k + lane % 16 : 16 * n + 8 * upper + lane % 8;
            load_squares<VALUES>(b, piece(tile, row, VALUES ? 2 * n + upper : 2 * k + odd));
            for (int m = 0; m < STRIPS; ++m) {
                mma(sums[m][2 * n], a[m][k], b[0], b[1]);
                mma(sums[m][2 * n + 1], a[m][k], b[2], b[3]);
            }
        }
    }
}

// The online softmax for row h of the two that a lane has in a strip: scores s become weights p.
__device__ void weigh(float (&s)[8][4], unsigned (&p)[4][4], float (&o)[8][4], int h, float& most,
                      float& total) {
    float best = most;
    for (int j = 0; j < 8; ++j) best = fmaxf(best, fmaxf(s[j][2 * h], s[j][2 * h + 1]));
    for (int d = 1; d <= 2; d *= 2) best = fmaxf(best, __shfl_xor_sync(0xffffffff, best, d));
    float shrink = power_of_two((most - best) * SCALE), shift = -best * SCALE;
    most = best, total *= shrink;
    #pragma unroll
    for (int j = 0; j < 8; ++j) {
        float left = power_of_two(s[j][2 * h] * SCALE + shift);
        float right = power_of_two(s[j][2 * h + 1] * SCALE + shift);
        total += left + right;  // this lane's part: the row's four parts are added at the end
        p[j / 2][j % 2 * 2 + h] = two_halves(left, right);
        o[j][2 * h] *= shrink, o[j][2 * h + 1] *= shrink;
    }
}

// ---- The kernel ----

__global__ void __launch_bounds__(128, 2)
flash(const half* Q, const half* K, const half* V, half* out, int N) {
    __shared__ __align__(128) Tile keys[2], values[2];
    size_t head = (size_t)blockIdx.x * N * 64;
    Q += head, K += head, V += head, out += head;
    int top = (gridDim.y - 1 - blockIdx.y) * 64 * STRIPS;  // the longest blocks start first
    int first = top + threadIdx.x / 32 * 16 * STRIPS;      // this warp's first query
    int row = first + threadIdx.x % 32 / 4, col = threadIdx.x % 4 * 2;

    fetch(keys[0], K, 0, N), fetch(values[0], V, 0, N), __pipeline_commit();
    Halves q;
    Sums o = {};
    float most[2 * STRIPS], total[2 * STRIPS] = {};  // for the rows `row + 8 * r`
    #pragma unroll
    for (int r = 0; r < 2 * STRIPS; ++r) {
        most[r] = -INFINITY;
        const half* query = &Q[min(row + 8 * r, N - 1) * 64 + col];
        for (int j = 0; j < 8; ++j) q[r / 2][j / 2][j % 2 * 2 + r % 2] = *(unsigned*)&query[8 * j];
    }

    int end = min(top + 64 * STRIPS, N);
    for (int start = 0, now = 0; start < end; start += 64, now ^= 1) {
        __pipeline_wait_prior(0);
        __syncthreads();  // these tiles have arrived, and everyone has finished with the others
        if (start + 64 < end) {
            fetch(keys[now ^ 1], K, start + 64, N), fetch(values[now ^ 1], V, start + 64, N);
            __pipeline_commit();
        }
        if (start >= first + 16 * STRIPS) continue;  // for this warp they are all in the future

        Sums s = {};
        multiply<false>(s, q, keys[now]);
        if (start + 63 > first) {  // only a tile on the diagonal needs the mask
            #pragma unroll
            for (int e = 0; e < 32 * STRIPS; ++e) {
                int m = e / 32, j = e / 4 % 8, i = e % 4;
                if (start + 8 * j + col + i % 2 > row + 16 * m + i / 2 * 8) s[m][j][i] = -INFINITY;
            }
        }
        Halves p;
        #pragma unroll
        for (int r = 0; r < 2 * STRIPS; ++r) {
            weigh(s[r / 2], p[r / 2], o[r / 2], r % 2, most[r], total[r]);
        }
        multiply<true>(o, p, values[now]);
    }

    #pragma unroll
    for (int r = 0; r < 2 * STRIPS; ++r) {
        for (int d = 1; d <= 2; d *= 2) total[r] += __shfl_xor_sync(0xffffffff, total[r], d);
        float share = 1 / total[r];
        for (int j = 0; j < 8 && row + 8 * r < N; ++j) {
            const float* pair = &o[r / 2][j][r % 2 * 2];
            *(unsigned*)&out[(row + 8 * r) * 64 + 8 * j + col] =
                two_halves(pair[0] * share, pair[1] * share);
        }
    }
}
