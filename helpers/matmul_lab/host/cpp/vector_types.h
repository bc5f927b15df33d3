// CUDA's vector types and the functions that it adds to <cmath>, as the host sees them.
#pragma once
#include <cmath>
#include <type_traits>

#define LAB_VECTORS(name, T)                                                           \
    struct name##1 { T x; };                                                           \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                 \
    struct name##3 { T x, y, z; };                                                     \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };      \
    constexpr name##1 make_##name##1(T x) { return {x}; }                              \
    constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                      \
    constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }              \
    constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
LAB_VECTORS(char, signed char)
LAB_VECTORS(uchar, unsigned char)
LAB_VECTORS(short, short)
LAB_VECTORS(ushort, unsigned short)
LAB_VECTORS(int, int)
LAB_VECTORS(uint, unsigned)
LAB_VECTORS(long, long)
LAB_VECTORS(ulong, unsigned long)
LAB_VECTORS(longlong, long long)
LAB_VECTORS(ulonglong, unsigned long long)
LAB_VECTORS(float, float)
LAB_VECTORS(double, double)
#undef LAB_VECTORS

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};

// These are plain functions, as in CUDA, so that they win against std::min's template.
#define LAB_LEAST_AND_MOST(R, A, B)                                \
    inline R min(A a, B b) { return (R)b < (R)a ? (R)b : (R)a; }   \
    inline R max(A a, B b) { return (R)a < (R)b ? (R)b : (R)a; }
#define LAB_MIXED(Narrow, Wide)                \
    LAB_LEAST_AND_MOST(Narrow, Narrow, Narrow) \
    LAB_LEAST_AND_MOST(Wide, Wide, Wide)       \
    LAB_LEAST_AND_MOST(Wide, Narrow, Wide)     \
    LAB_LEAST_AND_MOST(Wide, Wide, Narrow)
LAB_MIXED(int, unsigned)
LAB_MIXED(long, unsigned long)
LAB_MIXED(long long, unsigned long long)
LAB_MIXED(float, double)
#undef LAB_MIXED
#undef LAB_LEAST_AND_MOST

// Templates, so that a program's own definitions of these do not clash.
template <class = void> float rsqrtf(float x) { return 1 / std::sqrt(x); }
template <class = void> double rsqrt(double x) { return 1 / std::sqrt(x); }
template <class = void> float sinpif(float x) { return float(std::sin(M_PI * x)); }
template <class = void> float cospif(float x) { return float(std::cos(M_PI * x)); }
template <class = void> double normcdf(double x) { return std::erfc(-x / std::sqrt(2.0)) / 2; }
template <class = void> float normcdff(float x) { return float(normcdf(x)); }
