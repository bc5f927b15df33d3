// C = A @ B.T by mma.sync, in half, TF32 or int8. With one stage, nothing is fetched ahead.
#include <cuda_pipeline.h>
#define BITS 16
#define STAGES 3
#define BM 128
#define BN 128
#define WM 64
#define WN 32
constexpr int THREADS = 32 * (BM / WM) * (BN / WN), ROW = 64 + 16;  // bytes, with padding
#if BITS == 8
#define MMA "m16n8k32.row.col.s32.s8.s8.s32"
#elif BITS == 16
#define MMA "m16n8k16.row.col.f32.f16.f16.f32"
#else
#define MMA "m16n8k8.row.col.f32.tf32.tf32.f32"
#endif
#if BITS == 8
using Sum = int;
#define SUM "+r"
#else
using Sum = float;
#define SUM "+f"
#endif

__device__ void load_squares(unsigned* r, const char* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"((unsigned)__cvta_generic_to_shared(row)) : "memory");
}

__global__ void __launch_bounds__(THREADS)
mma_ring(const void* A, const void* B, Sum* C, int M, int N, int K) {
    extern __shared__ __align__(16) char ring[][BM + BN][ROW];
    int t = threadIdx.x, lane = t % 32, y = t / 32 / (BN / WN) * WM, x = t / 32 % (BN / WN) * WN;
    int pitch = K * BITS / 8, phases = pitch / 64;
    const char* a = (const char*)A + (size_t)(blockIdx.y * BM + t / 4) * pitch + t % 4 * 16;
    const char* b = (const char*)B + (size_t)(blockIdx.x * BN + t / 4) * pitch + t % 4 * 16;
    auto fetch = [&](int phase) {
        char* to = &ring[phase % STAGES][t / 4][t % 4 * 16];
        if (phase < phases) {
            for (int r = 0; r < BM; r += THREADS / 4)
                __pipeline_memcpy_async(to + r * ROW, a + r * pitch + phase * 64, 16);
            for (int r = 0; r < BN; r += THREADS / 4)
                __pipeline_memcpy_async(to + (BM + r) * ROW, b + r * pitch + phase * 64, 16);
        }
        __pipeline_commit();
    };
    Sum sums[WM / 16][WN / 8][4] = {};
    for (int phase = 0; phase < STAGES - 1; ++phase) fetch(phase);
    for (int phase = 0; phase < phases; ++phase) {
        fetch(phase + STAGES - 1);
        __pipeline_wait_prior(STAGES - 1);
        __syncthreads();
        auto& tile = ring[phase % STAGES];
        #pragma unroll
        for (int k = 0; k < 64; k += 32) {
            unsigned p[WM / 16][4], q[WN / 16][4];
            for (int i = 0; i < WM / 16; ++i)
                load_squares(p[i], &tile[y + 16 * i + lane % 16][k + lane / 16 * 16]);
            for (int j = 0; j < WN / 16; ++j)
                load_squares(q[j], &tile[BM + x + 16 * j + lane / 16 * 8 + lane % 8][k + lane / 8 % 2 * 16]);
            #pragma unroll
            for (int i = 0; i < WM / 16; ++i)
                #pragma unroll
                for (int j = 0; j < WN / 8; ++j) {
                    Sum* d = sums[i][j];
                    asm("mma.sync.aligned." MMA " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                        : SUM(d[0]), SUM(d[1]), SUM(d[2]), SUM(d[3])
                        : "r"(p[i][0]), "r"(p[i][1]), "r"(p[i][2]), "r"(p[i][3]),
                          "r"(q[j / 2][j % 2 * 2]), "r"(q[j / 2][j % 2 * 2 + 1]));
                }
        }
        __syncthreads();
    }
    struct alignas(8) Pair { Sum left, right; };
    Sum* c = C + (size_t)(blockIdx.y * BM + y + lane / 4) * N + blockIdx.x * BN + x + lane % 4 * 2;
    #pragma unroll
    for (int i = 0; i < WM / 8; ++i)
        #pragma unroll
        for (int j = 0; j < WN / 8; ++j)
            *(Pair*)&c[8 * i * N + 8 * j] = {sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]};
}
