// The maths library, for float and double, and the intrinsics that name a rounding or a shortcut.
#pragma once

// ---- Functions that are one instruction, or nearly ----

// Each is `name` for both types and `namef` for floats. Any other argument is taken as a double.
#define __LAB_OF_ONE(Result, name, of_float, of_double)                                  \
    __LAB Result(float) name##f(float x) { return of_float(x); }                         \
    __LAB Result(float) name(float x) { return of_float(x); }                            \
    __LAB Result(double) name(double x) { return of_double(x); }                         \
    template <class T, class = __lab::if_whole<T>> __LAB auto name(T x) { return of_double((double)x); }
#define __LAB_OF_PAIR(name, of_floats, of_doubles)                                       \
    __LAB float name##f(float x, float y) { return of_floats(x, y); }                    \
    __LAB float name(float x, float y) { return of_floats(x, y); }                       \
    __LAB double name(double x, double y) { return of_doubles(x, y); }                   \
    template <class A, class B, class = __lab::only_if<__is_arithmetic(A) && __is_arithmetic(B)>> \
    __LAB double name(A x, B y) { return of_doubles((double)x, (double)y); }
#define __LAB_ALIKE(T) T
#define __LAB_LONG(T) long
#define __LAB_BUILT_IN_OF_ONE(name) __LAB_OF_ONE(__LAB_ALIKE, name, __builtin_##name##f, __builtin_##name)

namespace __lab {
template <bool> struct condition {};
template <> struct condition<true> { typedef void holds; };
template <bool HOLDS> using only_if = typename condition<HOLDS>::holds;
template <class T> using if_whole = only_if<__is_integral(T)>;
}

__LAB_BUILT_IN_OF_ONE(fabs) __LAB_BUILT_IN_OF_ONE(floor) __LAB_BUILT_IN_OF_ONE(ceil)
__LAB_BUILT_IN_OF_ONE(trunc) __LAB_BUILT_IN_OF_ONE(rint) __LAB_BUILT_IN_OF_ONE(nearbyint)
__LAB_BUILT_IN_OF_ONE(round)
__LAB_OF_ONE(__LAB_ALIKE, sqrt, __nvvm_sqrt_rn_f, __nvvm_sqrt_rn_d)
__LAB_OF_ONE(__LAB_ALIKE, rsqrt, __nvvm_rsqrt_approx_f, 1 / __nvvm_sqrt_rn_d)
__LAB_OF_ONE(__LAB_LONG, lrint, rint, rint) __LAB_OF_ONE(__LAB_LONG, llrint, rint, rint)
__LAB_OF_ONE(__LAB_LONG, lround, round, round) __LAB_OF_ONE(__LAB_LONG, llround, round, round)
__LAB_OF_PAIR(fmin, __builtin_fminf, __builtin_fmin)
__LAB_OF_PAIR(fmax, __builtin_fmaxf, __builtin_fmax)
__LAB_OF_PAIR(copysign, __builtin_copysignf, __builtin_copysign)
__LAB float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
__LAB float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
__LAB double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
__LAB float fdividef(float x, float y) { return x / y; }
__LAB float nanf(const char*) { return __builtin_nanf(""); }
__LAB double nan(const char*) { return __builtin_nan(""); }

#define __LAB_TESTS(T)                                                                   \
    __LAB T abs(T x) { return fabs(x); }                                                 \
    __LAB bool isnan(T x) { return __builtin_isnan(x); }                                 \
    __LAB bool isinf(T x) { return __builtin_isinf(x); }                                 \
    __LAB bool isfinite(T x) { return __builtin_isfinite(x); }                           \
    __LAB bool signbit(T x) { return __builtin_signbit(x); }
__LAB_TESTS(float) __LAB_TESTS(double)
__LAB_LEAST_AND_MOST(min, max, float, float, float)
__LAB_LEAST_AND_MOST(min, max, double, double, double)
__LAB_LEAST_AND_MOST(min, max, double, float, double)
__LAB_LEAST_AND_MOST(min, max, double, double, float)

// ---- Intrinsics ----

#define __LAB_CONVERT(name, To, to, From, from, instruction)                             \
    __LAB To name(From x) {                                                              \
        To result;                                                                       \
        asm(instruction " %0, %1;" : "=" to(result) : from(x));                          \
        return result;                                                                   \
    }
#define __LAB_ARITHMETIC(mode, ptx, letter, T, place, kind)                              \
    __LAB_OF_TWO(__##letter##add_##mode, T, place, "add." ptx kind)                      \
    __LAB_OF_TWO(__##letter##sub_##mode, T, place, "sub." ptx kind)                      \
    __LAB_OF_TWO(__##letter##mul_##mode, T, place, "mul." ptx kind)                      \
    __LAB_OF_TWO(__##letter##div_##mode, T, place, "div." ptx kind)                      \
    __LAB_CONVERT(__##letter##rcp_##mode, T, place, T, place, "rcp." ptx kind)           \
    __LAB_CONVERT(__##letter##sqrt_##mode, T, place, T, place, "sqrt." ptx kind)
#define __LAB_WITH_WHOLE(mode, ptx, name, T, place, kind)                                \
    __LAB_CONVERT(__float2##name##_##mode, T, place, float, "f", "cvt." ptx "i" kind ".f32")   \
    __LAB_CONVERT(__double2##name##_##mode, T, place, double, "d", "cvt." ptx "i" kind ".f64") \
    __LAB_CONVERT(__##name##2float_##mode, float, "f", T, place, "cvt." ptx ".f32" kind)       \
    __LAB_CONVERT(__##name##2double_##mode, double, "d", T, place, "cvt." ptx ".f64" kind)
#define __LAB_ROUNDING(mode, ptx)                                                        \
    __LAB_ARITHMETIC(mode, ptx, f, float, "f", ".f32")                                   \
    __LAB_ARITHMETIC(mode, ptx, d, double, "d", ".f64")                                  \
    __LAB_OF_THREE(__fmaf_##mode, float, "f", "fma." ptx ".f32")                         \
    __LAB_OF_THREE(__fma_##mode, double, "d", "fma." ptx ".f64")                         \
    __LAB_CONVERT(__double2float_##mode, float, "f", double, "d", "cvt." ptx ".f32.f64") \
    __LAB_WITH_WHOLE(mode, ptx, int, int, "r", ".s32")                                   \
    __LAB_WITH_WHOLE(mode, ptx, uint, unsigned, "r", ".u32")                             \
    __LAB_WITH_WHOLE(mode, ptx, ll, long long, "l", ".s64")                              \
    __LAB_WITH_WHOLE(mode, ptx, ull, unsigned long long, "l", ".u64")
__LAB_ROUNDING(rn, "rn") __LAB_ROUNDING(rz, "rz") __LAB_ROUNDING(rd, "rm") __LAB_ROUNDING(ru, "rp")

__LAB_CONVERT(__saturatef, float, "f", float, "f", "cvt.sat.f32.f32")
__LAB_CONVERT(__log2f, float, "f", float, "f", "lg2.approx.f32")
__LAB_CONVERT(__sinf, float, "f", float, "f", "sin.approx.f32")
__LAB_CONVERT(__cosf, float, "f", float, "f", "cos.approx.f32")
__LAB_OF_TWO(__fdividef, float, "f", "div.approx.f32")

#include "series.h"

__LAB float __expf(float x) { return __nvvm_ex2_approx_f(x * float(__lab::LOG2_E)); }
__LAB float __exp10f(float x) { return __nvvm_ex2_approx_f(x * float(__lab::LN_10 / __lab::LN_2)); }
__LAB float __logf(float x) { return __log2f(x) * float(__lab::LN_2); }
__LAB float __log10f(float x) { return __log2f(x) * float(__lab::LN_2 / __lab::LN_10); }
__LAB float __powf(float x, float y) { return __nvvm_ex2_approx_f(y * __log2f(x)); }
__LAB float __tanf(float x) { return __fdividef(__sinf(x), __cosf(x)); }
__LAB void __sincosf(float x, float* sine, float* cosine) { *sine = __sinf(x), *cosine = __cosf(x); }
__LAB float __frsqrt_rn(float x) { return rsqrt((double)x); }

// ---- Functions that are worked out ----

#define __LAB_WORKED(name) __LAB_OF_ONE(__LAB_ALIKE, name, __lab::name, __lab::name)
#define __LAB_WORKED_PAIR(name) __LAB_OF_PAIR(name, __lab::name, __lab::name)
__LAB_WORKED(exp) __LAB_WORKED(exp2) __LAB_WORKED(exp10) __LAB_WORKED(expm1)
__LAB_WORKED(log) __LAB_WORKED(log2) __LAB_WORKED(log10) __LAB_WORKED(log1p)
__LAB_WORKED(sin) __LAB_WORKED(cos) __LAB_WORKED(tan) __LAB_WORKED(sinpi) __LAB_WORKED(cospi)
__LAB_WORKED(asin) __LAB_WORKED(acos) __LAB_WORKED(atan) __LAB_WORKED(cbrt)
__LAB_WORKED(sinh) __LAB_WORKED(cosh) __LAB_WORKED(tanh)
__LAB_WORKED(erf) __LAB_WORKED(erfc) __LAB_WORKED(normcdf)
__LAB_WORKED_PAIR(pow) __LAB_WORKED_PAIR(atan2) __LAB_WORKED_PAIR(hypot)
__LAB_WORKED_PAIR(fmod) __LAB_WORKED_PAIR(fdim)
__LAB float pow(float x, int n) {  // as a float, a large n would always be even
    return copysign(__lab::pow(fabs(x), (float)n), n % 2 ? x : 1.0f);
}

#define __LAB_WITH_PARTS(T, f)                                                           \
    __LAB T ldexp##f(T x, int n) { return __lab::ldexp(x, n); }                          \
    __LAB T scalbn##f(T x, int n) { return __lab::ldexp(x, n); }                         \
    __LAB T frexp##f(T x, int* n) { return __lab::frexp(x, *n); }                        \
    __LAB T modf##f(T x, T* whole) { return *whole = trunc(x), copysign(isinf(x) ? 0 : x - trunc(x), x); } \
    __LAB void sincos##f(T x, T* sine, T* cosine) { *sine = sin(x), *cosine = cos(x); }
__LAB_WITH_PARTS(float, f) __LAB_WITH_PARTS(float, ) __LAB_WITH_PARTS(double, )
