// Where a thread is, and how threads work together: barriers, fences, votes and shuffles.
#pragma once

// `threadIdx.x` looks like a field, and reads a special register.
#define __LAB_AXIS(special, axis)                                                        \
    static __LAB unsigned get_##axis() { return __nvvm_read_ptx_sreg_##special##_##axis(); } \
    __declspec(property(get = get_##axis)) unsigned axis;
#define __LAB_BUILT_IN(name, special)                                                    \
    struct __lab_##name {                                                                \
        __LAB_AXIS(special, x) __LAB_AXIS(special, y) __LAB_AXIS(special, z)             \
        __LAB operator uint3() const { return {get_x(), get_y(), get_z()}; }             \
        __LAB operator dim3() const { return {get_x(), get_y(), get_z()}; }              \
    };                                                                                   \
    __attribute__((nodebug)) static const __device__ __lab_##name name = {};
__LAB_BUILT_IN(threadIdx, tid)
__LAB_BUILT_IN(blockIdx, ctaid)
__LAB_BUILT_IN(blockDim, ntid)
__LAB_BUILT_IN(gridDim, nctaid)
constexpr int warpSize = 32;

// clang has __syncthreads itself.
__LAB int __syncthreads_count(int vote) {
    int count;
    asm volatile("{ .reg .pred p; setp.ne.s32 p, %1, 0; bar.red.popc.u32 %0, 0, p; }"
                 : "=r"(count) : "r"(vote) : "memory");
    return count;
}
__LAB int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
__LAB int __syncthreads_and(int vote) { return __syncthreads_count(!vote) == 0; }
__LAB void __syncwarp(unsigned mask = ~0u) { __nvvm_bar_warp_sync(mask); }
__LAB void __threadfence_block() { __nvvm_membar_cta(); }
__LAB void __threadfence() { __nvvm_membar_gl(); }
__LAB void __threadfence_system() { __nvvm_membar_sys(); }

__LAB void __trap() { asm volatile("trap;"); }
__LAB void __nanosleep(unsigned time) { asm volatile("nanosleep.u32 %0;" ::"r"(time)); }
__LAB clock_t clock() { return __nvvm_read_ptx_sreg_clock(); }
__LAB long long clock64() { return __nvvm_read_ptx_sreg_clock64(); }
__LAB size_t __cvta_generic_to_shared(const void* place) {
    return (size_t)(const __attribute__((address_space(3))) void*)place;
}
__LAB unsigned __isShared(const void* place) { return __nvvm_isspacep_shared(place); }
__LAB unsigned __isGlobal(const void* place) { return __nvvm_isspacep_global(place); }

__LAB unsigned __activemask() { return __nvvm_activemask(); }
__LAB int __all_sync(unsigned mask, int vote) { return __nvvm_vote_all_sync(mask, vote); }
__LAB int __any_sync(unsigned mask, int vote) { return __nvvm_vote_any_sync(mask, vote); }
__LAB int __uni_sync(unsigned mask, int vote) { return __nvvm_vote_uni_sync(mask, vote); }
__LAB unsigned __ballot_sync(unsigned mask, int vote) { return __nvvm_vote_ballot_sync(mask, vote); }

// A shuffle moves one word. Its last operand holds the width of a segment, and the lane at its end.
#define __LAB_SHUFFLE_WORD(name, mode, Lane, end, T, suffix)                             \
    __LAB T name(unsigned mask, T value, Lane lane, int width = warpSize) {              \
        return __nvvm_shfl_sync_##mode##_##suffix(mask, value, lane, (32 - width) << 8 | end); \
    }
#define __LAB_SHUFFLE_PAIR(name, Lane, T)                                                \
    __LAB T name(unsigned mask, T value, Lane lane, int width = warpSize) {              \
        unsigned low, high;                                                              \
        asm("mov.b64 {%0, %1}, %2;" : "=r"(low), "=r"(high) : "l"(value));               \
        low = name(mask, low, lane, width), high = name(mask, high, lane, width);        \
        asm("mov.b64 %0, {%1, %2};" : "=l"(value) : "r"(low), "r"(high));                \
        return value;                                                                    \
    }
#define __LAB_SHUFFLE(name, mode, Lane, end)                                             \
    __LAB_SHUFFLE_WORD(name, mode, Lane, end, int, i32)                                  \
    __LAB_SHUFFLE_WORD(name, mode, Lane, end, unsigned, i32)                             \
    __LAB_SHUFFLE_WORD(name, mode, Lane, end, float, f32)                                \
    __LAB_SHUFFLE_PAIR(name, Lane, long) __LAB_SHUFFLE_PAIR(name, Lane, unsigned long)   \
    __LAB_SHUFFLE_PAIR(name, Lane, long long) __LAB_SHUFFLE_PAIR(name, Lane, double)     \
    __LAB_SHUFFLE_PAIR(name, Lane, unsigned long long)
__LAB_SHUFFLE(__shfl_sync, idx, int, 31)
__LAB_SHUFFLE(__shfl_up_sync, up, unsigned, 0)
__LAB_SHUFFLE(__shfl_down_sync, down, unsigned, 31)
__LAB_SHUFFLE(__shfl_xor_sync, bfly, int, 31)

template <class T> __LAB unsigned __match_any_sync(unsigned mask, T value) {
    auto whole = +value;
    if constexpr (sizeof whole == 8) return __nvvm_match_any_sync_i64(mask, __builtin_bit_cast(long, whole));
    else return __nvvm_match_any_sync_i32(mask, __builtin_bit_cast(int, whole));
}
template <class T> __LAB unsigned __match_all_sync(unsigned mask, T value, int* alike) {
    *alike = __match_any_sync(mask, value) == mask;
    return *alike ? mask : 0;
}

#define __LAB_REDUCE(op, T, kind)                                                        \
    __LAB T __reduce_##op##_sync(unsigned mask, T value) {                               \
        asm volatile("redux.sync." #op "." kind " %0, %0, %1;" : "+r"(value) : "r"(mask)); \
        return value;                                                                    \
    }
__LAB_REDUCE(add, int, "s32") __LAB_REDUCE(min, int, "s32") __LAB_REDUCE(max, int, "s32")
__LAB_REDUCE(add, unsigned, "u32") __LAB_REDUCE(min, unsigned, "u32")
__LAB_REDUCE(max, unsigned, "u32") __LAB_REDUCE(and, unsigned, "b32")
__LAB_REDUCE(or, unsigned, "b32") __LAB_REDUCE(xor, unsigned, "b32")
