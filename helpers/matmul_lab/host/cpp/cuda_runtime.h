// The CUDA runtime API, as far as Matmul Lab has it. Every program gets this, as it does from nvcc.
// A function here only passes its arguments on. `host/calls/` has what each one does.
#pragma once
#include <assert.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <cstdlib>
#include <new>
#include <utility>

#include "client.h"

// Old code tests for these. They are taken out after preprocessing.
#define __global__ __global__
#define __device__ __device__
#define __host__ __host__
#define __shared__ __shared__
#define __constant__ __constant__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __CUDA_RUNTIME_H__
#define __DRIVER_TYPES_H__
#define CUDART_VERSION 13000  // whose error codes these are. What it has dropped is still here.
#define CUDA_VERSION 13000
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
namespace cooperative_groups {}
namespace cub {}
namespace cuda {}
namespace nvcuda::wmma {}

#define API inline cudaError_t
#define HERE __lab::Here here = __lab::Here()
#define STREAM cudaStream_t stream = 0, HERE
#define ASK(...) { return __lab::call(__VA_ARGS__); }
#define HINT { return __lab::call("hint", __lab::Here()); }  // for what cannot change a result

// Errors
const char* cudaGetErrorString(cudaError_t error);
const char* cudaGetErrorName(cudaError_t error);
API cudaGetLastError(HERE) ASK("get_last_error", here)
API cudaPeekAtLastError(HERE) ASK("peek_at_last_error", here)

// Devices
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device, HERE);
API cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device, HERE)
    ASK("device_attribute", here, value, attribute, device)
API cudaGetDeviceCount(int* count) { *count = 1; return cudaSuccess; }
API cudaGetDevice(int* device) { *device = 0; return cudaSuccess; }
API cudaChooseDevice(int* device, const cudaDeviceProp*) { return cudaGetDevice(device); }
API cudaSetDevice(int device, HERE) ASK("set_device", here, device)
API cudaInitDevice(int device, unsigned, unsigned, HERE) ASK("set_device", here, device)
API cudaDriverGetVersion(int* version) { *version = CUDA_VERSION; return cudaSuccess; }
API cudaRuntimeGetVersion(int* version) { *version = CUDART_VERSION; return cudaSuccess; }
API cudaMemGetInfo(size_t* free, size_t* total, HERE) ASK("memory_info", here, free, total)
API cudaDeviceSynchronize(HERE) ASK("device_synchronize", here)
API cudaThreadSynchronize(HERE) ASK("device_synchronize", here)
API cudaDeviceReset(HERE) ASK("device_reset", here)
API cudaThreadExit(HERE) ASK("device_reset", here)
API cudaSetDeviceFlags(unsigned) HINT
API cudaDeviceSetLimit(cudaLimit, size_t) HINT
API cudaDeviceSetCacheConfig(cudaFuncCache) HINT
API cudaThreadSetCacheConfig(cudaFuncCache) HINT
API cudaDeviceSetSharedMemConfig(cudaSharedMemConfig) HINT
API cudaDeviceGetSharedMemConfig(cudaSharedMemConfig* banks) {
    *banks = cudaSharedMemBankSizeFourByte;
    return cudaSuccess;
}
API cudaProfilerStart() HINT
API cudaProfilerStop() HINT

// Allocations. The template takes any pointer, and the plain function a cast to `void**`.
#define ALLOCATOR(name, space, option)                                            \
    API name(void** p, size_t bytes, option, HERE) ASK("allocate", here, p, bytes, space) \
    template <class T> API name(T** p, size_t bytes, option, HERE) ASK("allocate", here, p, bytes, space)
API cudaMalloc(void** p, size_t bytes, HERE) ASK("allocate", here, p, bytes, cudaMemoryTypeDevice)
template <class T> API cudaMalloc(T** p, size_t bytes, HERE)
    ASK("allocate", here, p, bytes, cudaMemoryTypeDevice)
ALLOCATOR(cudaMallocAsync, cudaMemoryTypeDevice, cudaStream_t)
ALLOCATOR(cudaMallocManaged, cudaMemoryTypeManaged, unsigned = 1)
ALLOCATOR(cudaMallocHost, cudaMemoryTypeHost, unsigned = 0)
ALLOCATOR(cudaHostAlloc, cudaMemoryTypeHost, unsigned)
template <class T> API cudaMallocPitch(T** p, size_t* pitch, size_t width, size_t height, HERE)
    ASK("allocate_pitched", here, p, pitch, width, height)
template <class T> API cudaHostGetDevicePointer(T** p, void* host, unsigned, HERE)
    ASK("mapped_pointer", here, p, host)
API cudaPointerGetAttributes(cudaPointerAttributes* found, const void* p, HERE)
    ASK("pointer_attributes", here, found, p)
API cudaFreeAsync(void* p, cudaStream_t stream, HERE) ASK("free_async", here, p, stream)
API cudaHostRegister(void* p, size_t bytes, unsigned, HERE) ASK("host_register", here, p, bytes)
API cudaHostUnregister(void* p, HERE) ASK("host_unregister", here, p)
template <class Where> API cudaMemAdvise(const void*, size_t, cudaMemoryAdvise, Where) HINT
API cudaMemPrefetchAsync(const void*, size_t, int, cudaStream_t = 0) HINT
API cudaMemPrefetchAsync(const void*, size_t, cudaMemLocation, unsigned, cudaStream_t = 0) HINT
API cudaStreamAttachMemAsync(cudaStream_t, void*, size_t = 0, unsigned = 4) HINT

// Smart pointers take the addresses of these two, so only a call of one can have its place.
API __lab_free(void* p, HERE) ASK("free", here, p)
API __lab_free_host(void* p, HERE) ASK("free_host", here, p)
API cudaFree(void* p) { return __lab_free(p); }
API cudaFreeHost(void* p) { return __lab_free_host(p); }
#define cudaFree(...) __lab_free(__VA_ARGS__)
#define cudaFreeHost(...) __lab_free_host(__VA_ARGS__)

// Copies. All are rows of bytes: a plain one has a single row.
namespace __lab {
inline cudaError_t copy(Here here, void* to, size_t to_pitch, const void* from, size_t from_pitch,
                        size_t width, size_t height, int kind, cudaStream_t stream, bool is_async) {
    Heap a = heap_block(to), b = heap_block(from);
    return call("copy", here, to, to_pitch, from, from_pitch, width, height, kind, stream, is_async,
                a.start, a.size, a.caller, b.start, b.size, b.caller);
}
inline cudaError_t copy_symbol(Here here, const volatile void* symbol, const void* other,
                               size_t bytes, size_t offset, int kind, cudaStream_t stream,
                               bool is_async, bool is_to_symbol) {
    Heap b = heap_block(other);
    return call("copy_symbol", here, symbol, other, bytes, offset, kind, stream, is_async,
                is_to_symbol, b.start, b.size, b.caller);
}
}  // namespace __lab
API cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, HERE) {
    return __lab::copy(here, to, bytes, from, bytes, bytes, 1, kind, 0, false);
}
API cudaMemcpyAsync(void* to, const void* from, size_t bytes,
                    cudaMemcpyKind kind = cudaMemcpyDefault, STREAM) {
    return __lab::copy(here, to, bytes, from, bytes, bytes, 1, kind, stream, true);
}
API cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                 size_t height, cudaMemcpyKind kind, HERE) {
    return __lab::copy(here, to, to_pitch, from, from_pitch, width, height, kind, 0, false);
}
API cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                      size_t height, cudaMemcpyKind kind, STREAM) {
    return __lab::copy(here, to, to_pitch, from, from_pitch, width, height, kind, stream, true);
}
API cudaMemset(void* p, int value, size_t bytes, HERE) ASK("fill", here, p, bytes, value, bytes, 1, 0)
API cudaMemsetAsync(void* p, int value, size_t bytes, STREAM)
    ASK("fill", here, p, bytes, value, bytes, 1, stream)
// Given an array of numbers, the runtime is first told what the caller may think that it sets.
template <class T, class V, class = std::enable_if_t<std::is_arithmetic_v<T> && !std::is_const_v<T>>>
API cudaMemsetAsync(T* p, V value, size_t bytes, STREAM) {
    double meant = value;
    int64_t bits;
    memcpy(&bits, &meant, sizeof bits);
    if (meant) __lab::call("fill_elements", here, bits, sizeof(T));
    return cudaMemsetAsync((void*)p, (int)value, bytes, stream, here);
}
template <class T, class V, class = std::enable_if_t<std::is_arithmetic_v<T> && !std::is_const_v<T>>>
API cudaMemset(T* p, V value, size_t bytes, HERE) { return cudaMemsetAsync(p, value, bytes, 0, here); }
API cudaMemset2D(void* p, size_t pitch, int value, size_t width, size_t height, HERE)
    ASK("fill", here, p, pitch, value, width, height, 0)
API cudaMemset2DAsync(void* p, size_t pitch, int value, size_t width, size_t height, STREAM)
    ASK("fill", here, p, pitch, value, width, height, stream)

// Symbols. As in CUDA, one is given as the variable itself, or as its address in a `const void*`.
#define SYMBOL_CALLS(prefix, Symbol, address)                                                     \
    prefix API cudaMemcpyToSymbol(Symbol symbol, const void* from, size_t bytes, size_t offset = 0, \
                                  cudaMemcpyKind kind = cudaMemcpyHostToDevice, HERE) {           \
        return __lab::copy_symbol(here, address, from, bytes, offset, kind, 0, false, true);      \
    }                                                                                             \
    prefix API cudaMemcpyToSymbolAsync(Symbol symbol, const void* from, size_t bytes,             \
            size_t offset = 0, cudaMemcpyKind kind = cudaMemcpyHostToDevice, STREAM) {            \
        return __lab::copy_symbol(here, address, from, bytes, offset, kind, stream, true, true);  \
    }                                                                                             \
    prefix API cudaMemcpyFromSymbol(void* to, Symbol symbol, size_t bytes, size_t offset = 0,     \
                                    cudaMemcpyKind kind = cudaMemcpyDeviceToHost, HERE) {         \
        return __lab::copy_symbol(here, address, to, bytes, offset, kind, 0, false, false);       \
    }                                                                                             \
    prefix API cudaMemcpyFromSymbolAsync(void* to, Symbol symbol, size_t bytes, size_t offset = 0, \
            cudaMemcpyKind kind = cudaMemcpyDeviceToHost, STREAM) {                               \
        return __lab::copy_symbol(here, address, to, bytes, offset, kind, stream, true, false);   \
    }                                                                                             \
    prefix API cudaGetSymbolAddress(void** p, Symbol symbol, HERE)                                \
        ASK("symbol_address", here, p, address)                                                   \
    prefix API cudaGetSymbolSize(size_t* size, Symbol symbol, HERE)                               \
        ASK("symbol_size", here, size, address)
SYMBOL_CALLS(, const void*, symbol)
SYMBOL_CALLS(template <class T>, const T&, __builtin_addressof(symbol))

// Streams
API cudaStreamCreate(cudaStream_t* s, HERE) ASK("stream_create", here, s, 0)
API cudaStreamCreateWithFlags(cudaStream_t* s, unsigned flags, HERE)
    ASK("stream_create", here, s, flags)
API cudaStreamCreateWithPriority(cudaStream_t* s, unsigned flags, int, HERE)
    ASK("stream_create", here, s, flags)
API cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
    *least = *greatest = 0;
    return cudaSuccess;
}
API cudaStreamDestroy(cudaStream_t s, HERE) ASK("stream_destroy", here, s)
API cudaStreamSynchronize(cudaStream_t s, HERE) ASK("stream_synchronize", here, s)
API cudaStreamQuery(cudaStream_t s, HERE) ASK("stream_query", here, s)
API cudaStreamWaitEvent(cudaStream_t s, cudaEvent_t e, unsigned = 0, HERE)
    ASK("stream_wait_event", here, s, e)
namespace __lab {
template <class Run> cudaError_t call_back(Here here, cudaStream_t stream, Run run) {
    cudaError_t status = cudaSuccess;
    if (cudaError_t error = call("callback_begin", here, stream, &status)) return error;
    run(status);
    return call("callback_end", here);
}
}  // namespace __lab
API cudaLaunchHostFunc(cudaStream_t s, cudaHostFn_t function, void* data, HERE) {
    return __lab::call_back(here, s, [=](cudaError_t status) { if (!status) function(data); });
}
API cudaStreamAddCallback(cudaStream_t s, cudaStreamCallback_t function, void* data, unsigned, HERE) {
    return __lab::call_back(here, s, [=](cudaError_t status) { function(s, status, data); });
}

// Events
API cudaEventCreate(cudaEvent_t* e, unsigned flags = 0, HERE) ASK("event_create", here, e, flags)
API cudaEventCreateWithFlags(cudaEvent_t* e, unsigned flags, HERE) ASK("event_create", here, e, flags)
API cudaEventDestroy(cudaEvent_t e, HERE) ASK("event_destroy", here, e)
API cudaEventRecord(cudaEvent_t e, STREAM) ASK("event_record", here, e, stream)
API cudaEventSynchronize(cudaEvent_t e, HERE) ASK("event_synchronize", here, e)
API cudaEventQuery(cudaEvent_t e, HERE) ASK("event_query", here, e)
API cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t stop, HERE)
    ASK("event_elapsed_time", here, ms, start, stop)

// Kernels
template <class F> API cudaLaunchKernel(F* kernel, dim3 grid, dim3 block, void** args,
                                        size_t bytes = 0, STREAM) {
    __lab::configure(here, grid, block, bytes, stream);
    return __lab::launch((const void*)kernel, args);
}
template <class F> API cudaLaunchCooperativeKernel(F* kernel, dim3 grid, dim3 block, void** args,
                                                   size_t bytes = 0, STREAM) {
    __lab::configure(here, grid, block, bytes, stream);
    __lab::next_launch().is_cooperative = true;
    return __lab::launch((const void*)kernel, args);
}
struct cudaLaunchConfig_t {
    dim3 gridDim, blockDim;
    size_t dynamicSmemBytes;
    cudaStream_t stream;
    cudaLaunchAttribute* attrs;
    unsigned numAttrs;
};
namespace __lab {
// A configuration, with the place of its call: no default argument can follow a kernel's own.
struct Placed {
    const cudaLaunchConfig_t* config;
    Here here;
    Placed(const cudaLaunchConfig_t* config, HERE) : config(config), here(here) {}
    void apply() const;
};
}  // namespace __lab
API cudaLaunchKernelExC(__lab::Placed placed, const void* kernel, void** args) {
    return placed.apply(), __lab::launch(kernel, args);
}
template <class... Parameters, class... Args>
API cudaLaunchKernelEx(__lab::Placed placed, void (*kernel)(Parameters...), Args&&... args) {
    placed.apply(), kernel(std::forward<Args>(args)...);
    return __lab::next_launch().status;
}
template <class F> API cudaFuncSetAttribute(F* kernel, cudaFuncAttribute attribute, int value, HERE)
    ASK("function_set_attribute", here, kernel, attribute, value)
template <class F> API cudaFuncGetAttributes(cudaFuncAttributes* found, F* kernel, HERE)
    ASK("function_attributes", here, found, kernel)
template <class F> API cudaFuncSetCacheConfig(F*, cudaFuncCache) HINT
template <class F> API cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, F* kernel,
        int threads, size_t bytes, HERE) ASK("active_blocks", here, blocks, kernel, threads, bytes)
template <class F> API cudaOccupancyMaxPotentialBlockSize(int* blocks, int* threads, F* kernel,
        size_t bytes = 0, int most = 0, HERE)
    ASK("best_block", here, blocks, threads, kernel, bytes, most)
namespace __lab {
inline cudaError_t ask_of_clusters(Placed placed, int* result, const void* kernel, bool wants_size) {
    placed.apply();
    Launch l = next_launch();
    next_launch().is_configured = false;
    return call("cluster_occupancy", l.here, result, kernel, wants_size, l.block.x, l.block.y, l.block.z,
                l.shared_bytes, l.has_cluster, l.cluster.x, l.cluster.y, l.cluster.z);
}
}  // namespace __lab
template <class F> API cudaOccupancyMaxActiveClusters(int* clusters, F* kernel, __lab::Placed placed) {
    return __lab::ask_of_clusters(placed, clusters, (const void*)kernel, false);
}
template <class F> API cudaOccupancyMaxPotentialClusterSize(int* blocks, F* kernel, __lab::Placed placed) {
    return __lab::ask_of_clusters(placed, blocks, (const void*)kernel, true);
}

// The driver's functions, by name. `cuda.h` declares those that there are.
cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* found = nullptr, HERE);
API cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
        unsigned long long flags, cudaDriverEntryPointQueryResult* found = nullptr, HERE) {
    return cudaGetDriverEntryPoint(name, function, flags, found, here);
}

// Marks for NVIDIA's profilers, of which none is listening
template <class Text> int nvtxRangePush(Text) { return 0; }
template <class Text> int nvtxRangePushA(Text) { return 0; }
template <class = void> int nvtxRangePop() { return 0; }

#undef API
#undef HERE
#undef STREAM
#undef ASK
#undef HINT
#undef ALLOCATOR
#undef SYMBOL_CALLS
