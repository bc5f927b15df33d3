// WMMA: a warp's matrix products on the tensor cores. Each function is one of clang's built-ins,
// which take a fragment as an array of registers and its layout as a constant.
#pragma once
#include <hide_macros.h>
#include "cuda_bf16.h"

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
namespace precision { struct tf32; }
enum layout_t { mem_row_major, mem_col_major };

template <class Use, int M, int N, int K, class T, class Layout = void> struct fragment;

template <class T, int COUNT> struct alignas(sizeof(T) < 4 ? 4 : sizeof(T)) __elements {
    typedef T element_type, storage_element_type;
    enum { num_elements = COUNT, num_storage_elements = COUNT };
    T x[COUNT];
};

template <class T, int COUNT>
__LAB void fill_fragment(__elements<T, COUNT>& f, typename std::__lab_bare<T>::type value) {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) f.x[i] = value;
}

__LAB float __float_to_tf32(float x) {
    unsigned bits;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
    return __uint_as_float(bits);
}

// T names the fragment, and Stored is its type in memory. A Word is what a built-in takes.
#define __LAB_FACTOR(Use, M, N, K, T, Stored, Word, COUNT, load)                         \
    template <class Layout> struct fragment<Use, M, N, K, T, Layout> : __elements<Stored, COUNT> {}; \
    template <class Layout>                                                              \
    __LAB void load_matrix_sync(fragment<Use, M, N, K, T, Layout>& f, const Stored* from, unsigned pitch) { \
        load((Word*)f.x, (const Word*)from, pitch, __is_same(Layout, col_major));        \
    }
#define __LAB_SUM(M, N, K, T, Word, COUNT, load, store)                                  \
    template <> struct fragment<accumulator, M, N, K, T> : __elements<T, COUNT> {};      \
    __LAB void load_matrix_sync(fragment<accumulator, M, N, K, T>& f, const T* from, unsigned pitch, layout_t layout) { \
        if (layout == mem_row_major) load((Word*)f.x, (const Word*)from, pitch, 0);      \
        else load((Word*)f.x, (const Word*)from, pitch, 1);                              \
    }                                                                                    \
    __LAB void store_matrix_sync(T* to, const fragment<accumulator, M, N, K, T>& f, unsigned pitch, layout_t layout) { \
        if (layout == mem_row_major) store((Word*)to, (Word*)f.x, pitch, 0);             \
        else store((Word*)to, (Word*)f.x, pitch, 1);                                     \
    }
#define __LAB_PRODUCT(M, N, K, T, Word, D, DWord, C, CWord, product)                     \
    template <class OfA, class OfB>                                                      \
    __LAB void mma_sync(fragment<accumulator, M, N, K, D>& d, const fragment<matrix_a, M, N, K, T, OfA>& a, \
                        const fragment<matrix_b, M, N, K, T, OfB>& b,                    \
                        const fragment<accumulator, M, N, K, C>& c, bool saturates = false) { \
        constexpr int layouts = 2 * __is_same(OfA, col_major) + __is_same(OfB, col_major); \
        if (__is_same(D, int) && saturates) {                                            \
            product((DWord*)d.x, (const Word*)a.x, (const Word*)b.x, (const CWord*)c.x, layouts, __is_same(D, int)); \
        } else {                                                                         \
            product((DWord*)d.x, (const Word*)a.x, (const Word*)b.x, (const CWord*)c.x, layouts, 0); \
        }                                                                                \
    }

// A fragment of halves always has 16 elements, of which some are copies.
#define __LAB_BYTES(M, N, shape, T, kind)                                                \
    __LAB_FACTOR(matrix_a, M, N, 16, T, T, int, M / 2, __imma_##shape##_ld_a_##kind)     \
    __LAB_FACTOR(matrix_b, M, N, 16, T, T, int, N / 2, __imma_##shape##_ld_b_##kind)     \
    __LAB_PRODUCT(M, N, 16, T, int, int, int, int, int, __imma_##shape##_mma_##kind)
#define __LAB_SHAPE(M, N, shape)                                                         \
    __LAB_FACTOR(matrix_a, M, N, 16, half, half, int, 16, __hmma_##shape##_ld_a)         \
    __LAB_FACTOR(matrix_b, M, N, 16, half, half, int, 16, __hmma_##shape##_ld_b)         \
    __LAB_FACTOR(matrix_a, M, N, 16, nv_bfloat16, nv_bfloat16, int, M / 2, __mma_bf16_##shape##_ld_a) \
    __LAB_FACTOR(matrix_b, M, N, 16, nv_bfloat16, nv_bfloat16, int, N / 2, __mma_bf16_##shape##_ld_b) \
    __LAB_SUM(M, N, 16, half, int, 8, __hmma_##shape##_ld_c_f16, __hmma_##shape##_st_c_f16)    \
    __LAB_SUM(M, N, 16, float, float, 8, __hmma_##shape##_ld_c_f32, __hmma_##shape##_st_c_f32) \
    __LAB_SUM(M, N, 16, int, int, 8, __imma_##shape##_ld_c, __imma_##shape##_st_c_i32)         \
    __LAB_PRODUCT(M, N, 16, half, int, half, int, half, int, __hmma_##shape##_mma_f16f16)      \
    __LAB_PRODUCT(M, N, 16, half, int, float, float, half, int, __hmma_##shape##_mma_f32f16)   \
    __LAB_PRODUCT(M, N, 16, half, int, half, int, float, float, __hmma_##shape##_mma_f16f32)   \
    __LAB_PRODUCT(M, N, 16, half, int, float, float, float, float, __hmma_##shape##_mma_f32f32) \
    __LAB_PRODUCT(M, N, 16, nv_bfloat16, int, float, float, float, float, __mma_bf16_##shape##_mma_f32) \
    __LAB_BYTES(M, N, shape, signed char, s8) __LAB_BYTES(M, N, shape, unsigned char, u8)
__LAB_SHAPE(16, 16, m16n16k16)
__LAB_SHAPE(32, 8, m32n8k16)
__LAB_SHAPE(8, 32, m8n32k16)

__LAB_FACTOR(matrix_a, 16, 16, 8, precision::tf32, float, int, 4, __mma_tf32_m16n16k8_ld_a)
__LAB_FACTOR(matrix_b, 16, 16, 8, precision::tf32, float, int, 4, __mma_tf32_m16n16k8_ld_b)
__LAB_SUM(16, 16, 8, float, float, 8, __mma_tf32_m16n16k8_ld_c, __mma_m16n16k8_st_c_f32)
__LAB_PRODUCT(16, 16, 8, precision::tf32, int, float, float, float, float, __mma_tf32_m16n16k8_mma_f32)

__LAB_FACTOR(matrix_a, 8, 8, 4, double, double, double, 1, __dmma_m8n8k4_ld_a)
__LAB_FACTOR(matrix_b, 8, 8, 4, double, double, double, 1, __dmma_m8n8k4_ld_b)
__LAB_SUM(8, 8, 4, double, double, 2, __dmma_m8n8k4_ld_c, __dmma_m8n8k4_st_c_f64)
__LAB_PRODUCT(8, 8, 4, double, double, double, double, double, double, __dmma_m8n8k4_mma_f64)

}  // namespace nvcuda::wmma
#include <restore_macros.h>
