// Each atomic function is one instruction, in three scopes, and returns the old value.
#pragma once

#define __LAB_ATOMIC_IN(name, scope, T, place, operation)                                \
    __LAB T name(T* address, T value) {                                                  \
        asm volatile("atom" scope "." operation " %0, [%1], %2;"                         \
                     : "=" place(value) : "l"(address), place(value) : "memory");        \
        return value;                                                                    \
    }
#define __LAB_SWAP_IN(name, scope, T, place, operation)                                  \
    __LAB T name(T* address, T expected, T value) {                                      \
        asm volatile("atom" scope "." operation " %0, [%1], %2, %3;"                     \
                     : "=" place(value) : "l"(address), place(expected), place(value) : "memory"); \
        return value;                                                                    \
    }
#define __LAB_SCOPES(DEFINE, name, ...)                                                  \
    DEFINE(name, "", __VA_ARGS__)                                                        \
    DEFINE(name##_block, ".cta", __VA_ARGS__) DEFINE(name##_system, ".sys", __VA_ARGS__)
#define __LAB_ATOMIC(...) __LAB_SCOPES(__LAB_ATOMIC_IN, __VA_ARGS__)
#define __LAB_ON_BITS(DEFINE, name, operation)                                           \
    __LAB_SCOPES(DEFINE, name, int, "r", operation ".b32")                               \
    __LAB_SCOPES(DEFINE, name, unsigned, "r", operation ".b32")                          \
    __LAB_SCOPES(DEFINE, name, unsigned long long, "l", operation ".b64")
#define __LAB_ON_NUMBERS(name, operation)                                                \
    __LAB_ATOMIC(name, int, "r", operation ".s32")                                       \
    __LAB_ATOMIC(name, unsigned, "r", operation ".u32")                                  \
    __LAB_ATOMIC(name, unsigned long long, "l", operation ".u64")

// The compiler's own, for which it works out the memory's space and keeps a constant as one.
#define __LAB_COUNT_IN(name, scope, T) \
    __LAB T name(T* address, T value) { return __atomic_fetch_add(address, value, __ATOMIC_RELAXED); }
__LAB_SCOPES(__LAB_COUNT_IN, atomicAdd, int)
__LAB_SCOPES(__LAB_COUNT_IN, atomicAdd, unsigned)
__LAB_SCOPES(__LAB_COUNT_IN, atomicAdd, unsigned long long)
__LAB_ON_NUMBERS(atomicMin, "min")
__LAB_ON_NUMBERS(atomicMax, "max")
__LAB_ON_BITS(__LAB_ATOMIC_IN, atomicAnd, "and")
__LAB_ON_BITS(__LAB_ATOMIC_IN, atomicOr, "or")
__LAB_ON_BITS(__LAB_ATOMIC_IN, atomicXor, "xor")
__LAB_ON_BITS(__LAB_ATOMIC_IN, atomicExch, "exch")
__LAB_ON_BITS(__LAB_SWAP_IN, atomicCAS, "cas")
__LAB_ATOMIC(atomicAdd, float, "f", "add.f32")
__LAB_ATOMIC(atomicAdd, double, "d", "add.f64")
__LAB_ATOMIC(atomicExch, float, "f", "exch.b32")
__LAB_ATOMIC(atomicMin, long long, "l", "min.s64")
__LAB_ATOMIC(atomicMax, long long, "l", "max.s64")
__LAB_ATOMIC(atomicInc, unsigned, "r", "inc.u32")
__LAB_ATOMIC(atomicDec, unsigned, "r", "dec.u32")
__LAB_SWAP_IN(atomicCAS, "", unsigned short, "h", "cas.b16")

#define __LAB_SUBTRACT(scope, T) \
    __LAB T atomicSub##scope(T* address, T value) { return atomicAdd##scope(address, T(0u - value)); }
__LAB_SUBTRACT(, int) __LAB_SUBTRACT(_block, int) __LAB_SUBTRACT(_system, int)
__LAB_SUBTRACT(, unsigned) __LAB_SUBTRACT(_block, unsigned) __LAB_SUBTRACT(_system, unsigned)
