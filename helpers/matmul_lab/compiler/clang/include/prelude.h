// What CUDA C++ has with no #include. Every source is compiled after this file.
#pragma once
#define __CUDACC__ 1
#define __CUDACC_RTC__ 1
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 0

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant, used))
#define __managed__ __attribute__((device))
#define __grid_constant__ __attribute__((grid_constant))
#define __forceinline__ __inline__ __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#define __maxnreg__(count)
#if __CUDA_ARCH__ >= 900
#define __cluster_dims__(...) __attribute__((annotate("cluster", __VA_ARGS__)))
#else
#define __cluster_dims__(...) _Pragma("GCC error \"__cluster_dims__ needs a newer GPU\"")
#endif
#define NULL __null

// A function of ours has no lines of its own, so its instructions count for the line that calls it.
#define __LAB __attribute__((device, always_inline, nodebug)) inline

typedef unsigned long size_t;
typedef long ptrdiff_t;
typedef long clock_t;

extern "C" {
__device__ int printf(const char*, ...);
__device__ void* malloc(size_t);
__device__ void free(void*);
__device__ void __assertfail(const char*, const char*, unsigned, const char*, size_t);
}
#define assert(...) ((__VA_ARGS__) ? (void)0 : __assertfail(#__VA_ARGS__, "", __LINE__, "", 1))

__LAB void* memcpy(void* to, const void* from, size_t n) { return __builtin_memcpy(to, from, n); }
__LAB void* memset(void* to, int byte, size_t n) { return __builtin_memset(to, byte, n); }
__LAB void* operator new(size_t, void* place) noexcept { return place; }

namespace std {
template <class T> class initializer_list {
    const T* first;
    size_t count;

public:
    constexpr size_t size() const { return count; }
    constexpr const T* begin() const { return first; }
    constexpr const T* end() const { return first + count; }
};
template <class T> struct __lab_bare { typedef T type; };
template <class T> struct __lab_bare<T&> { typedef T type; };
template <class T> struct __lab_bare<T&&> { typedef T type; };
template <class T> constexpr T&& forward(typename __lab_bare<T>::type& x) { return (T&&)x; }
template <class T> constexpr auto&& move(T&& x) { return (typename __lab_bare<T>::type&&)x; }
}

#include "vectors.h"
#include "threads.h"
#include "integers.h"
#include "maths.h"
#include "atomics.h"
