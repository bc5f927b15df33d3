// float4 and its kin. Their alignment is what lets one instruction move a whole one.
#pragma once

#define __LAB_VECTORS(name, T)                                                           \
    struct name##1 { T x; };                                                             \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                   \
    struct name##3 { T x, y, z; };                                                       \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };        \
    __LAB name##1 make_##name##1(T x) { return {x}; }                                    \
    __LAB name##2 make_##name##2(T x, T y) { return {x, y}; }                            \
    __LAB name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                    \
    __LAB name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

__LAB_VECTORS(char, signed char)
__LAB_VECTORS(uchar, unsigned char)
__LAB_VECTORS(short, short)
__LAB_VECTORS(ushort, unsigned short)
__LAB_VECTORS(int, int)
__LAB_VECTORS(uint, unsigned)
__LAB_VECTORS(long, long)
__LAB_VECTORS(ulong, unsigned long)
__LAB_VECTORS(longlong, long long)
__LAB_VECTORS(ulonglong, unsigned long long)
__LAB_VECTORS(float, float)
__LAB_VECTORS(double, double)

struct dim3 {
    unsigned x, y, z;
    __LAB constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    __LAB constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    __LAB constexpr operator uint3() const { return {x, y, z}; }
};

// Loads and stores with a hint for the caches. The simulator has no use for the hint.
#define __LAB_LOAD(name) template <class T> __LAB T name(const T* from) { return *from; }
#define __LAB_STORE(name) \
    template <class T> __LAB void name(T* to, typename std::__lab_bare<T>::type x) { *to = x; }
__LAB_LOAD(__ldg) __LAB_LOAD(__ldca) __LAB_LOAD(__ldcg)
__LAB_LOAD(__ldcs) __LAB_LOAD(__ldlu) __LAB_LOAD(__ldcv)
__LAB_STORE(__stwb) __LAB_STORE(__stcg) __LAB_STORE(__stcs) __LAB_STORE(__stwt)
