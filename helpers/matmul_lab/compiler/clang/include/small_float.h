// A 16-bit float and its pair. cuda_fp16.h and cuda_bf16.h each include this, after they define:
//   __ONE, __TWO           the two types
//   __NAMED(a, b)        a function's name, with `half` or `bfloat16` between a and b
//   __KIND               the type's name in PTX
//   __IS_NATIVE          whether every GPU has its arithmetic; otherwise that is done in floats
// and the conversions from float and double, and to float, of the bits, in __lab::__NAMED(of_,).
#include <hide_macros.h>

struct alignas(2) __ONE {
    unsigned short __x;

    __ONE() = default;
    template <class T, class = __lab::only_if<__is_arithmetic(T) || __is_enum(T)>> __LAB __ONE(T value) {
        if constexpr (__is_same(T, float) || __IS_NATIVE && !__is_same(T, double)) {
            __x = __lab::__NAMED(of_, )::from_float_rn(value);
        } else {
            __x = __lab::__NAMED(of_, )::from_double(value);
        }
    }
    __LAB operator float() const { return __lab::__NAMED(of_, )::to_float(__x); }
};
struct alignas(4) __TWO {
    __ONE x, y;

    __TWO() = default;
    __LAB __TWO(__ONE x, __ONE y) : x(x), y(y) {}
};

// ---- Conversions ----

__LAB __ONE __NAMED(__ushort_as_, )(unsigned short bits) { __ONE made; made.__x = bits; return made; }
__LAB __ONE __NAMED(__short_as_, )(short bits) { return __NAMED(__ushort_as_, )(bits); }
__LAB unsigned short __NAMED(__, _as_ushort)(__ONE a) { return a.__x; }
__LAB short __NAMED(__, _as_short)(__ONE a) { return a.__x; }
__LAB float __NAMED(__, 2float)(__ONE a) { return a; }
__LAB __ONE __NAMED(__float2, )(float x) { return x; }
__LAB __ONE __NAMED(__double2, )(double x) { return x; }

#define __LAB_ROUNDED(mode)                                                              \
    __LAB __ONE __NAMED(__float2, _##mode)(float x) {                                        \
        return __NAMED(__ushort_as_, )(__lab::__NAMED(of_, )::from_float_##mode(x));         \
    }                                                                                    \
    __LAB __ONE __NAMED(__int2, _##mode)(int n) { return __NAMED(__float2, _##mode)(__int2float_##mode(n)); } \
    __LAB __ONE __NAMED(__uint2, _##mode)(unsigned n) { return __NAMED(__float2, _##mode)(__uint2float_##mode(n)); } \
    __LAB int __NAMED(__, 2int_##mode)(__ONE a) { return __float2int_##mode(a); }            \
    __LAB unsigned __NAMED(__, 2uint_##mode)(__ONE a) { return __float2uint_##mode(a); }
__LAB_ROUNDED(rn) __LAB_ROUNDED(rz) __LAB_ROUNDED(rd) __LAB_ROUNDED(ru)
#undef __LAB_ROUNDED

__LAB __TWO __NAMED(make_, 2)(__ONE x, __ONE y) { return {x, y}; }
__LAB __TWO __NAMED(__halves2, 2)(__ONE x, __ONE y) { return {x, y}; }
__LAB __TWO __NAMED(__floats2, 2_rn)(float x, float y) { return {x, y}; }
__LAB __TWO __NAMED(__float2, 2_rn)(float x) { return {x, x}; }
__LAB __TWO __NAMED(__float22, 2_rn)(float2 v) { return {v.x, v.y}; }
__LAB float2 __NAMED(__, 22float2)(__TWO a) { return {a.x, a.y}; }
__LAB __ONE __NAMED(__low2, )(__TWO a) { return a.x; }
__LAB __ONE __NAMED(__high2, )(__TWO a) { return a.y; }
__LAB __TWO __NAMED(__low2, 2)(__TWO a) { return {a.x, a.x}; }
__LAB __TWO __NAMED(__high2, 2)(__TWO a) { return {a.y, a.y}; }
__LAB __TWO __NAMED(__lows2, 2)(__TWO a, __TWO b) { return {a.x, b.x}; }
__LAB __TWO __NAMED(__highs2, 2)(__TWO a, __TWO b) { return {a.y, b.y}; }
__LAB float __low2float(__TWO a) { return a.x; }
__LAB float __high2float(__TWO a) { return a.y; }
__LAB __TWO __lowhigh2highlow(__TWO a) { return {a.y, a.x}; }

// ---- Arithmetic ----

#define __LAB_WORD(pair) __builtin_bit_cast(unsigned, pair)
#if __IS_NATIVE
#define __LAB_OPERATION(name, sign)                                                      \
    __LAB __ONE __h##name(__ONE a, __ONE b) {                                                  \
        asm(#name "." __KIND " %0, %1, %2;" : "=h"(a.__x) : "h"(a.__x), "h"(b.__x));       \
        return a;                                                                        \
    }                                                                                    \
    __LAB __TWO __h##name##2(__TWO a, __TWO b) {                                               \
        unsigned both;                                                                   \
        asm(#name "." __KIND "x2 %0, %1, %2;" : "=r"(both) : "r"(__LAB_WORD(a)), "r"(__LAB_WORD(b))); \
        return __builtin_bit_cast(__TWO, both);                                            \
    }
__LAB __ONE __hfma(__ONE a, __ONE b, __ONE c) {
    asm("fma.rn." __KIND " %0, %1, %2, %3;" : "=h"(a.__x) : "h"(a.__x), "h"(b.__x), "h"(c.__x));
    return a;
}
__LAB __TWO __hfma2(__TWO a, __TWO b, __TWO c) {
    unsigned both;
    asm("fma.rn." __KIND "x2 %0, %1, %2, %3;"
        : "=r"(both) : "r"(__LAB_WORD(a)), "r"(__LAB_WORD(b)), "r"(__LAB_WORD(c)));
    return __builtin_bit_cast(__TWO, both);
}
#else
#define __LAB_OPERATION(name, sign)                                                      \
    __LAB __ONE __h##name(__ONE a, __ONE b) { return float(a) sign float(b); }                 \
    __LAB __TWO __h##name##2(__TWO a, __TWO b) { return {__h##name(a.x, b.x), __h##name(a.y, b.y)}; }
__LAB __ONE __hfma(__ONE a, __ONE b, __ONE c) { return fmaf(a, b, c); }
__LAB __TWO __hfma2(__TWO a, __TWO b, __TWO c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }
#endif
__LAB_OPERATION(add, +) __LAB_OPERATION(sub, -) __LAB_OPERATION(mul, *)
#undef __LAB_OPERATION

#define __LAB_OF_FLOATS(one, two, expression)                                            \
    __LAB __ONE one(__ONE first, __ONE second) { float a = first, b = second; return expression; } \
    __LAB __TWO two(__TWO a, __TWO b) { return {one(a.x, b.x), one(a.y, b.y)}; }
__LAB_OF_FLOATS(__hdiv, __h2div, a / b)
__LAB_OF_FLOATS(__hmin, __hmin2, fminf(a, b))
__LAB_OF_FLOATS(__hmax, __hmax2, fmaxf(a, b))
#undef __LAB_OF_FLOATS

#define __LAB_OF_FLOAT(one, two, function)                                               \
    __LAB __ONE one(__ONE a) { return function(float(a)); }                                  \
    __LAB __TWO two(__TWO a) { return {one(a.x), one(a.y)}; }
#define __LAB_LIKE_FLOAT(name) __LAB_OF_FLOAT(h##name, h2##name, name##f)
__LAB_OF_FLOAT(__hneg, __hneg2, -) __LAB_OF_FLOAT(__habs, __habs2, fabsf) __LAB_OF_FLOAT(hrcp, h2rcp, 1 /)
__LAB_LIKE_FLOAT(sqrt) __LAB_LIKE_FLOAT(rsqrt) __LAB_LIKE_FLOAT(sin) __LAB_LIKE_FLOAT(cos)
__LAB_LIKE_FLOAT(exp) __LAB_LIKE_FLOAT(exp2) __LAB_LIKE_FLOAT(exp10) __LAB_LIKE_FLOAT(tanh)
__LAB_LIKE_FLOAT(log) __LAB_LIKE_FLOAT(log2) __LAB_LIKE_FLOAT(log10)
__LAB_LIKE_FLOAT(floor) __LAB_LIKE_FLOAT(ceil) __LAB_LIKE_FLOAT(trunc) __LAB_LIKE_FLOAT(rint)
#undef __LAB_OF_FLOAT
#undef __LAB_LIKE_FLOAT

#define __LAB_OPERATOR(T, sign, function)                                                \
    __LAB T operator sign(T a, T b) { return function(a, b); }                           \
    __LAB T& operator sign##=(T& a, T b) { return a = function(a, b); }
__LAB_OPERATOR(__ONE, +, __hadd) __LAB_OPERATOR(__ONE, -, __hsub)
__LAB_OPERATOR(__ONE, *, __hmul) __LAB_OPERATOR(__ONE, /, __hdiv)
__LAB_OPERATOR(__TWO, +, __hadd2) __LAB_OPERATOR(__TWO, -, __hsub2)
__LAB_OPERATOR(__TWO, *, __hmul2) __LAB_OPERATOR(__TWO, /, __h2div)
#undef __LAB_OPERATOR
__LAB __ONE operator-(__ONE a) { return __hneg(a); }
__LAB __TWO operator-(__TWO a) { return __hneg2(a); }

#define __LAB_COMPARISON(name, sign)                                                     \
    __LAB bool operator sign(__ONE a, __ONE b) { return float(a) sign float(b); }            \
    __LAB bool __h##name(__ONE a, __ONE b) { return a sign b && !__builtin_isunordered(float(a), float(b)); }
__LAB_COMPARISON(eq, ==) __LAB_COMPARISON(ne, !=) __LAB_COMPARISON(lt, <)
__LAB_COMPARISON(le, <=) __LAB_COMPARISON(gt, >) __LAB_COMPARISON(ge, >=)
#undef __LAB_COMPARISON
__LAB bool __hisnan(__ONE a) { return isnan(float(a)); }
__LAB int __hisinf(__ONE a) { return __builtin_isinf_sign(float(a)); }

// ---- Between threads ----

#define __LAB_SMALL_SHUFFLE(name, Lane)                                                      \
    __LAB __ONE name(unsigned mask, __ONE a, Lane lane, int width = warpSize) {               \
        return __NAMED(__ushort_as_, )(name(mask, unsigned(a.__x), lane, width));          \
    }                                                                                    \
    __LAB __TWO name(unsigned mask, __TWO a, Lane lane, int width = warpSize) {               \
        return __builtin_bit_cast(__TWO, name(mask, __LAB_WORD(a), lane, width));          \
    }
__LAB_SMALL_SHUFFLE(__shfl_sync, int) __LAB_SMALL_SHUFFLE(__shfl_xor_sync, int)
__LAB_SMALL_SHUFFLE(__shfl_up_sync, unsigned) __LAB_SMALL_SHUFFLE(__shfl_down_sync, unsigned)
#undef __LAB_SMALL_SHUFFLE

#if __IS_NATIVE
__LAB __ONE atomicAdd(__ONE* address, __ONE a) {
    asm volatile("atom.add.noftz." __KIND " %0, [%1], %2;" : "=h"(a.__x) : "l"(address), "h"(a.__x) : "memory");
    return a;
}
#else
__LAB __ONE atomicAdd(__ONE* address, __ONE a) {
    for (unsigned short seen = address->__x;;) {
        __ONE old = __NAMED(__ushort_as_, )(seen);
        if ((seen = atomicCAS(&address->__x, seen, (old + a).__x)) == old.__x) return old;
    }
}
#endif
__LAB __TWO atomicAdd(__TWO* address, __TWO a) {  // CUDA too promises only that each half is atomic
    return {atomicAdd(&address->x, a.x), atomicAdd(&address->y, a.y)};
}

#undef __LAB_WORD
#undef __ONE
#undef __TWO
#undef __NAMED
#undef __KIND
#undef __IS_NATIVE
#include <restore_macros.h>
