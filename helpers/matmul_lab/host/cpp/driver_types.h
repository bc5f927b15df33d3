// The runtime API's constants and records, with the numbers and texts that CUDA gives them.
#pragma once
#include <cstddef>

#define LAB_ERRORS(X)                                                                           \
    X(cudaSuccess, 0, "no error")                                                               \
    X(cudaErrorInvalidValue, 1, "invalid argument")                                             \
    X(cudaErrorMemoryAllocation, 2, "out of memory")                                            \
    X(cudaErrorInitializationError, 3, "initialization error")                                  \
    X(cudaErrorCudartUnloading, 4, "driver shutting down")                                      \
    X(cudaErrorInvalidConfiguration, 9, "invalid configuration argument")                       \
    X(cudaErrorInvalidPitchValue, 12, "invalid pitch argument")                                 \
    X(cudaErrorInvalidSymbol, 13, "invalid device symbol")                                      \
    X(cudaErrorInvalidHostPointer, 16, "invalid host pointer")                                  \
    X(cudaErrorInvalidDevicePointer, 17, "invalid device pointer")                              \
    X(cudaErrorInvalidMemcpyDirection, 21, "invalid copy direction for memcpy")                 \
    X(cudaErrorInsufficientDriver, 35,                                                          \
      "CUDA driver version is insufficient for CUDA runtime version")                           \
    X(cudaErrorMissingConfiguration, 52, "__global__ function call is not configured")          \
    X(cudaErrorInvalidDeviceFunction, 98, "invalid device function")                            \
    X(cudaErrorNoDevice, 100, "no CUDA-capable device is detected")                             \
    X(cudaErrorInvalidDevice, 101, "invalid device ordinal")                                    \
    X(cudaErrorNoKernelImageForDevice, 209,                                                     \
      "no kernel image is available for execution on the device")                               \
    X(cudaErrorInvalidResourceHandle, 400, "invalid resource handle")                           \
    X(cudaErrorNotReady, 600, "device not ready")                                               \
    X(cudaErrorIllegalAddress, 700, "an illegal memory access was encountered")                 \
    X(cudaErrorLaunchOutOfResources, 701, "too many resources requested for launch")            \
    X(cudaErrorLaunchTimeout, 702, "the launch timed out and was terminated")                   \
    X(cudaErrorAssert, 710, "device-side assert triggered")                                     \
    X(cudaErrorIllegalInstruction, 715, "an illegal instruction was encountered")               \
    X(cudaErrorMisalignedAddress, 716, "misaligned address")                                    \
    X(cudaErrorLaunchFailure, 719, "unspecified launch failure")                                \
    X(cudaErrorNotSupported, 801, "operation not supported")                                    \
    X(cudaErrorUnknown, 999, "unknown error")

// Each field of cudaDeviceProp, with the attribute that has its value.
#define LAB_PROPERTIES(X)                                                                       \
    X(maxThreadsPerBlock, MaxThreadsPerBlock, 1)                                                \
    X(maxThreadsDim[0], MaxBlockDimX, 2)                                                        \
    X(maxThreadsDim[1], MaxBlockDimY, 3)                                                        \
    X(maxThreadsDim[2], MaxBlockDimZ, 4)                                                        \
    X(maxGridSize[0], MaxGridDimX, 5)                                                           \
    X(maxGridSize[1], MaxGridDimY, 6)                                                           \
    X(maxGridSize[2], MaxGridDimZ, 7)                                                           \
    X(sharedMemPerBlock, MaxSharedMemoryPerBlock, 8)                                            \
    X(totalConstMem, TotalConstantMemory, 9)                                                    \
    X(warpSize, WarpSize, 10)                                                                   \
    X(memPitch, MaxPitch, 11)                                                                   \
    X(regsPerBlock, MaxRegistersPerBlock, 12)                                                   \
    X(clockRate, ClockRate, 13)                                                                 \
    X(textureAlignment, TextureAlignment, 14)                                                   \
    X(deviceOverlap, GpuOverlap, 15)                                                            \
    X(multiProcessorCount, MultiProcessorCount, 16)                                             \
    X(kernelExecTimeoutEnabled, KernelExecTimeout, 17)                                          \
    X(integrated, Integrated, 18)                                                               \
    X(canMapHostMemory, CanMapHostMemory, 19)                                                   \
    X(computeMode, ComputeMode, 20)                                                             \
    X(concurrentKernels, ConcurrentKernels, 31)                                                 \
    X(ECCEnabled, EccEnabled, 32)                                                               \
    X(pciBusID, PciBusId, 33)                                                                   \
    X(pciDeviceID, PciDeviceId, 34)                                                             \
    X(tccDriver, TccDriver, 35)                                                                 \
    X(memoryClockRate, MemoryClockRate, 36)                                                     \
    X(memoryBusWidth, GlobalMemoryBusWidth, 37)                                                 \
    X(l2CacheSize, L2CacheSize, 38)                                                             \
    X(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor, 39)                             \
    X(asyncEngineCount, AsyncEngineCount, 40)                                                   \
    X(unifiedAddressing, UnifiedAddressing, 41)                                                 \
    X(pciDomainID, PciDomainId, 50)                                                             \
    X(major, ComputeCapabilityMajor, 75)                                                        \
    X(minor, ComputeCapabilityMinor, 76)                                                        \
    X(streamPrioritiesSupported, StreamPrioritiesSupported, 78)                                 \
    X(sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor, 81)                         \
    X(regsPerMultiprocessor, MaxRegistersPerMultiprocessor, 82)                                 \
    X(managedMemory, ManagedMemory, 83)                                                         \
    X(isMultiGpuBoard, IsMultiGpuBoard, 84)                                                     \
    X(pageableMemoryAccess, PageableMemoryAccess, 88)                                           \
    X(concurrentManagedAccess, ConcurrentManagedAccess, 89)                                     \
    X(cooperativeLaunch, CooperativeLaunch, 95)                                                 \
    X(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin, 97)                                 \
    X(maxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor, 106)

#define LAB_ENUMERATOR(name, number, text) name = number,
typedef enum cudaError { LAB_ERRORS(LAB_ENUMERATOR) } cudaError_t;
#undef LAB_ENUMERATOR
#define LAB_ENUMERATOR(field, name, number) cudaDevAttr##name = number,
enum cudaDeviceAttr { LAB_PROPERTIES(LAB_ENUMERATOR) };
#undef LAB_ENUMERATOR

struct cudaDeviceProp {
    char name[256];
    size_t totalGlobalMem, sharedMemPerBlock, memPitch, totalConstMem, textureAlignment;
    size_t sharedMemPerMultiprocessor, sharedMemPerBlockOptin;
    int maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3], warpSize, regsPerBlock, clockRate;
    int deviceOverlap, multiProcessorCount, kernelExecTimeoutEnabled, integrated, canMapHostMemory;
    int computeMode, concurrentKernels, ECCEnabled, pciBusID, pciDeviceID, pciDomainID, tccDriver;
    int memoryClockRate, memoryBusWidth, l2CacheSize, maxThreadsPerMultiProcessor, major, minor;
    int asyncEngineCount, unifiedAddressing, streamPrioritiesSupported, regsPerMultiprocessor;
    int managedMemory, isMultiGpuBoard, pageableMemoryAccess, concurrentManagedAccess;
    int cooperativeLaunch, maxBlocksPerMultiProcessor;
    int maxTexture1D, maxTexture2D[2], maxTexture3D[3];  // all 0: there are no textures here
    int maxTexture1DLayered[2], maxTexture2DLayered[3];
};

enum cudaMemcpyKind {
    cudaMemcpyHostToHost, cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost,
    cudaMemcpyDeviceToDevice, cudaMemcpyDefault
};
enum cudaComputeMode {
    cudaComputeModeDefault, cudaComputeModeExclusive, cudaComputeModeProhibited,
    cudaComputeModeExclusiveProcess
};
enum cudaFuncCache {
    cudaFuncCachePreferNone, cudaFuncCachePreferShared, cudaFuncCachePreferL1,
    cudaFuncCachePreferEqual
};
enum cudaSharedMemConfig {
    cudaSharedMemBankSizeDefault, cudaSharedMemBankSizeFourByte, cudaSharedMemBankSizeEightByte
};
enum cudaFuncAttribute {
    cudaFuncAttributeMaxDynamicSharedMemorySize = 8, cudaFuncAttributePreferredSharedMemoryCarveout
};
enum cudaSharedCarveout {
    cudaSharedmemCarveoutDefault = -1, cudaSharedmemCarveoutMaxL1 = 0,
    cudaSharedmemCarveoutMaxShared = 100
};
enum cudaLimit { cudaLimitStackSize, cudaLimitPrintfFifoSize, cudaLimitMallocHeapSize };
enum cudaMemoryAdvise {
    cudaMemAdviseSetReadMostly = 1, cudaMemAdviseUnsetReadMostly,
    cudaMemAdviseSetPreferredLocation, cudaMemAdviseUnsetPreferredLocation,
    cudaMemAdviseSetAccessedBy, cudaMemAdviseUnsetAccessedBy
};
enum cudaMemoryType {
    cudaMemoryTypeUnregistered, cudaMemoryTypeHost, cudaMemoryTypeDevice, cudaMemoryTypeManaged
};
enum cudaMemLocationType { cudaMemLocationTypeDevice = 1, cudaMemLocationTypeHost };
struct cudaMemLocation { cudaMemLocationType type; int id; };
struct cudaPointerAttributes { cudaMemoryType type; int device; void *devicePointer, *hostPointer; };
struct cudaFuncAttributes {
    size_t sharedSizeBytes, localSizeBytes;
    int maxThreadsPerBlock, numRegs, maxDynamicSharedSizeBytes, binaryVersion, ptxVersion;
};

typedef struct CUstream_st* cudaStream_t;
typedef struct CUevent_st* cudaEvent_t;
typedef void (*cudaHostFn_t)(void*);
typedef void (*cudaStreamCallback_t)(cudaStream_t, cudaError_t, void*);
#define CUDART_CB
#define cudaStreamLegacy ((cudaStream_t)1)
#define cudaStreamPerThread ((cudaStream_t)2)
constexpr int cudaCpuDeviceId = -1;
constexpr unsigned cudaStreamDefault = 0, cudaStreamNonBlocking = 1;
constexpr unsigned cudaEventDefault = 0, cudaEventBlockingSync = 1, cudaEventDisableTiming = 2;
constexpr unsigned cudaHostAllocDefault = 0, cudaHostAllocPortable = 1, cudaHostAllocMapped = 2;
constexpr unsigned cudaHostAllocWriteCombined = 4, cudaHostRegisterDefault = 0;
constexpr unsigned cudaHostRegisterPortable = 1, cudaHostRegisterMapped = 2;
constexpr unsigned cudaMemAttachGlobal = 1, cudaMemAttachHost = 2, cudaMemAttachSingle = 4;
constexpr unsigned cudaDeviceScheduleAuto = 0, cudaDeviceScheduleSpin = 1, cudaDeviceMapHost = 8;
constexpr unsigned cudaDeviceScheduleYield = 2, cudaDeviceScheduleBlockingSync = 4;
