// A warp's work on the tensor cores, in their own instructions. CUDA C++ has no words for those,
// so they are written in PTX with `asm`: %0, %1, ... stand for the values listed after it.
// Define first: T, which is half, __nv_bfloat16 or double; BM, BN, BK, WM, WN and SWIZZLE.
#pragma once
#include <cuda_bf16.h>
constexpr int THREADS = 32 * (BM / WM) * (BN / WN);
#include "operands.cuh"
#include "sums.cuh"

constexpr int PIECE = 16 / sizeof(T);          // the elements in 16 bytes
constexpr int STEP = sizeof(T) == 2 ? 16 : 4;  // the values of k in one product
static_assert(WM % 16 == 0 && WN % 16 == 0 && BK % (2 * STEP) == 0, "fragments must fill a tile");

// ---- A swizzled tile ----

// It has no padding. Each row keeps its 16-byte pieces in an order of its own, so that the same
// piece of eight rows in a run lies in eight different groups of banks.
template <class From>
struct alignas(16) Tile {
    static constexpr unsigned PIECES = From::COLS / PIECE;  // in a row
    T elements[From::ROWS][From::COLS];

    __device__ T* at(unsigned row, unsigned col) {
        // Short rows share the 32 banks, so the order need only change when those are used up.
        unsigned key = PIECES >= 8 ? row % 8 : row * PIECES / 8 % PIECES;
        if (sizeof(T) == 8) key = row % 4 * 2;  // doubles are read two pieces at a time
        unsigned line = 8 * PIECE;  // only the place within these 128 bytes changes
        return &elements[row][col / line * line] + (col % line ^ (SWIZZLE ? key * PIECE : 0));
    }
};

// ---- Fragments ----

// 16 rows of A, or 16 columns of B, for one STEP along k. Of halves, each register holds a lane's
// two numbers from one of four 8 x 8 squares. Of doubles, it holds one number from one of two.
template <class Element> struct Fragment { unsigned at[4]; };
template <> struct Fragment<double> { double at[2]; };

// ldmatrix loads four squares of 8 x 8 halves. Lane i says where row i % 8 of square i / 8 is.
template <bool OF_B, class From, class Element>
__device__ void load(Fragment<Element>& to, Tile<From>& tile, unsigned first, unsigned k) {
    unsigned lane = threadIdx.x % 32, square = lane / 8;
    // The second square that a product wants of A lies further down, and of B further along k.
    first += 8 * (OF_B ? square / 2 : square % 2), k += 8 * (OF_B ? square % 2 : square / 2);
    auto& r = to.at;
    if constexpr (From::ALONG) {
        unsigned row = __cvta_generic_to_shared(tile.at(first + lane % 8, k));
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(row) : "memory");
    } else {  // k runs down the tile, so each square is transposed on its way
        unsigned row = __cvta_generic_to_shared(tile.at(k + lane % 8, first));
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(row) : "memory");
    }
}

// A double fills a lane's share by itself, so plain loads will do.
template <bool OF_B, class From>
__device__ void load(Fragment<double>& to, Tile<From>& tile, unsigned first, unsigned k) {
    unsigned lane = threadIdx.x % 32;
    for (int q = 0; q < 2; ++q) {
        unsigned side = first + 8 * q + lane / 4, depth = k + lane % 4;
        to.at[q] = From::ALONG ? *tile.at(side, depth) : *tile.at(depth, side);
    }
}

// ---- Products: d += a @ b, where b is half of a fragment and d is 16 x 8 ----

__device__ inline void mma(float* d, const Fragment<half>& a, const unsigned* b) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b[0]), "r"(b[1]));
#else
    for (int q = 0; q < 4; q += 2) {  // a T4 takes 8 values of k at a time
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
            " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
            : "r"(a.at[q]), "r"(a.at[q + 1]), "r"(b[q / 2]));
    }
#endif
}

__device__ inline void mma(float* d, const Fragment<__nv_bfloat16>& a, const unsigned* b) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b[0]), "r"(b[1]));
}

__device__ inline void mma(double* d, const Fragment<double>& a, const double* b) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64"
        " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
        : "d"(a.at[0]), "d"(a.at[1]), "d"(b[0]));
#else
    for (int q = 0; q < 2; ++q) {  // an A100 takes 8 rows at a time
        asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+d"(d[2 * q]), "+d"(d[2 * q + 1]) : "d"(a.at[q]), "d"(b[0]));
    }
#endif
}

// ---- A warp's WM x WN tile of C ----

struct Warp {
    Sum<T> sums[WM / 16][WN / 2] = {};
    Fragment<T> a[2][WM / 16], b[2][WN / 16];  // two sets: we read one while we multiply the other
    unsigned y = threadIdx.x / 32 / (BN / WN) * WM, x = threadIdx.x / 32 % (BN / WN) * WN;

    template <class Tiles>
    __device__ void read(int set, Tiles& tiles, int k) {
        for (int i = 0; i < WM / 16; ++i) load<false>(a[set][i], tiles.a, y + 16 * i, k);
        for (int j = 0; j < WN / 16; ++j) load<true>(b[set][j], tiles.b, x + 16 * j, k);
    }
    __device__ void multiply(int set) {
        constexpr int HALF = sizeof(T) == 2 ? 2 : 1;  // the registers in half of a fragment
        #pragma unroll
        for (int i = 0; i < WM / 16; ++i) {
            #pragma unroll
            for (int turn = 0; turn < WN / 8; ++turn) {
                int j = i % 2 ? WN / 8 - 1 - turn : turn;  // to and fro
                mma(&sums[i][4 * j], a[set][i], &b[set][j / 2].at[j % 2 * HALF]);
            }
        }
    }
    template <class Out>
    __device__ void store(Out* C, int M, int N, int top, int left) {
        #pragma unroll
        for (int i = 0; i < WM / 16; ++i) store_rows(sums[i], C, M, N, top + y + 16 * i, left + x);
    }
};
