// wgmma and its sums, for tiles of 64, 128, 192 or 256 columns, of half or __nv_bfloat16.
// Define first: T, BM, BN and BAND.
#pragma once
#include <cuda_bf16.h>
#include "early.cuh"
#include "hopper.cuh"

template <class Element> constexpr bool IS_HALF = false;
template <> constexpr bool IS_HALF<half> = true;

// The instruction spells out its width, its type and its sums, so each form needs its own text.
#define WGMMA(WIDTH, TYPE, PLACES, ...)                                                          \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" WIDTH "k16.f32." TYPE "." TYPE PLACES       \
                 : __VA_ARGS__ : "l"(a), "l"(b), "n"(int(!A_ALONG)), "n"(int(!B_ALONG)))
#if BN == 64
#define ALL_SUMS SUMS_16(0), SUMS_16(16)
#define PRODUCT(TYPE) WGMMA("64", TYPE, "{" TEN() TEN(1) TEN(2)                                  \
                            "%30,%31}, %32, %33, 1, 1, 1, %34, %35;", ALL_SUMS)
#elif BN == 128
#define ALL_SUMS SUMS_64(0)
#define PRODUCT(TYPE) WGMMA("128", TYPE, "{" TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5)            \
                            "%60,%61,%62,%63}, %64, %65, 1, 1, 1, %66, %67;", ALL_SUMS)
#elif BN == 192
#define ALL_SUMS SUMS_64(0), SUMS_16(64), SUMS_16(80)
#define PRODUCT(TYPE) WGMMA("192", TYPE, "{" TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) TEN(6)     \
                            TEN(7) TEN(8) "%90,%91,%92,%93,%94,%95}, %96, %97,"                  \
                            "1, 1, 1, %98, %99;", ALL_SUMS)
#else
#define ALL_SUMS SUMS_64(0), SUMS_64(64)
#define PRODUCT(TYPE) WGMMA("256", TYPE, "{" TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) TEN(6)     \
                            TEN(7) TEN(8) TEN(9) TEN(10) TEN(11) "%120,%121,%122,%123,%124,"     \
                            "%125,%126,%127}, %128, %129, 1, 1, 1, %130, %131;", ALL_SUMS)
#endif

// Four warps together start sum += a @ b. In each operand, k runs along the rows or down them.
template <bool A_ALONG, bool B_ALONG>
__device__ void start_product(float (&sum)[BN / 2], const Box& box_a, const Box& first_of_b) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    #pragma unroll
    for (int k = 0; k < 64; k += 16) {
        auto a = descriptor(box_a.at[0]) + (A_ALONG ? k : 64 * k) / 8;
        auto b = descriptor(first_of_b.at[0]) + (B_ALONG ? k : 64 * k) / 8;
        if constexpr (IS_HALF<T>) PRODUCT("f16");
        else PRODUCT("bf16");
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Wait until all but the last PENDING of this warp's products have finished.
template <int PENDING>
__device__ void wait_for_products(float (&sum)[BN / 2]) {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
    asm volatile("" : ALL_SUMS);  // so that the compiler uses no sum before this point
}

// The top and left of a tile of C, and which matrix of a stack it is in.
template <bool IS_STACK = false>
__device__ int3 corner_of(unsigned tile, unsigned down, unsigned across) {
    unsigned matrix = IS_STACK ? tile / (down * across) : 0, number = tile - matrix * down * across;
    unsigned first = number / (across * BAND) * BAND, inside = number - first * across;
    unsigned height = min(BAND, down - first);
    return make_int3((first + inside % height) * BM, inside / height * BN, matrix);
}

// Start to load one phase of an operand, whose matrix lies `above` rows down the map.
template <bool K_ALONG, int COUNT>
__device__ void load_boxes(Box (&to)[COUNT], const TensorMap& map, int first, int k, Barrier& full,
                           int above = 0) {
    for (int i = 0, side = first; i < COUNT; ++i, side += 64) {
        tma_load(&to[i], map, above + (K_ALONG ? side : k), K_ALONG ? k : side, full);
    }
}

// Two sums, rounded and packed into one register.
__device__ inline unsigned rounded(float low, float high) {
    unsigned both;
    if (IS_HALF<T>) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
    else asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
    return both;
}

// Lay 16 x 16 of a warp's rounded sums in a swizzled box, from column `left` on.
__device__ inline void stash(const unsigned* r, half (&box)[16][64], int left) {
    unsigned lane = threadIdx.x % 32;
    unsigned row = offset_of(&box[lane % 16][(left + lane / 16 * 8) ^ lane % 8 * 8]);
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 ::"r"(row), "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3]) : "memory");
}

// Start to store such a box. In a stack, M is a multiple of 16, so no box lies in two matrices.
__device__ inline void store_box(const TensorMap& C, int M, int N, int matrix, int top, int left,
                                 half (&box)[16][64]) {
    show_to_tma();
    __syncwarp();
    // A box beyond the last row goes past the last column instead, where TMA drops it.
    if (threadIdx.x % 32 == 0) tma_store(C, matrix * M + top, top < M ? left : N, box);
}

// The same where TMA cannot reach. Neighbouring lanes store neighbouring halves.
template <class Out>
__device__ void store_box(Out* C, int M, int N, int matrix, int top, int left,
                          half (&box)[16][64]) {
    __syncwarp();
    C += ((size_t)matrix * M + top) * N + left;
    constexpr int TOGETHER = BN > 128 ? 4 : 32;  // a wide tile leaves few registers for addresses
    #pragma unroll TOGETHER
    for (int i = 0; i < 32; ++i) {
        int row = i / 2, col = i % 2 * 32 + threadIdx.x % 32;
        half value = box[row][col ^ row % 8 * 8];
        if (row < M - top && col < N - left) ((half*)C)[(size_t)row * N + col] = value;
    }
}

// A warpgroup that needs few registers can leave the rest to those that need many.
template <int COUNT> __device__ void give_up_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}
template <int COUNT> __device__ void take_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

// Start to fetch a tensor map, which the first copy would otherwise wait for.
__device__ inline void prefetch(const TensorMap& map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}
