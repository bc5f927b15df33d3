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
    X(cudaErrorHostMemoryAlreadyRegistered, 712,                                                \
      "part or all of the requested memory range is already mapped")                            \
    X(cudaErrorHostMemoryNotRegistered, 713,                                                    \
      "pointer does not correspond to a registered memory region")                              \
    X(cudaErrorIllegalInstruction, 715, "an illegal instruction was encountered")               \
    X(cudaErrorMisalignedAddress, 716, "misaligned address")                                    \
    X(cudaErrorLaunchFailure, 719, "unspecified launch failure")                                \
    X(cudaErrorCooperativeLaunchTooLarge, 720, "too many blocks in cooperative launch")         \
    X(cudaErrorNotSupported, 801, "operation not supported")                                    \
    X(cudaErrorInvalidClusterSize, 912,                                                         \
      "a kernel launch error has occurred due to cluster misconfiguration")                     \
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
    X(maxTexture1D, MaxTexture1DWidth, 21)                                                      \
    X(maxTexture2D[0], MaxTexture2DWidth, 22)                                                   \
    X(maxTexture2D[1], MaxTexture2DHeight, 23)                                                  \
    X(maxTexture3D[0], MaxTexture3DWidth, 24)                                                   \
    X(maxTexture3D[1], MaxTexture3DHeight, 25)                                                  \
    X(maxTexture3D[2], MaxTexture3DDepth, 26)                                                   \
    X(maxTexture2DLayered[0], MaxTexture2DLayeredWidth, 27)                                     \
    X(maxTexture2DLayered[1], MaxTexture2DLayeredHeight, 28)                                    \
    X(maxTexture2DLayered[2], MaxTexture2DLayeredLayers, 29)                                    \
    X(surfaceAlignment, SurfaceAlignment, 30)                                                   \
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
    X(maxTexture1DLayered[0], MaxTexture1DLayeredWidth, 42)                                     \
    X(maxTexture1DLayered[1], MaxTexture1DLayeredLayers, 43)                                    \
    X(maxTexture2DGather[0], MaxTexture2DGatherWidth, 45)                                       \
    X(maxTexture2DGather[1], MaxTexture2DGatherHeight, 46)                                      \
    X(maxTexture3DAlt[0], MaxTexture3DWidthAlt, 47)                                             \
    X(maxTexture3DAlt[1], MaxTexture3DHeightAlt, 48)                                            \
    X(maxTexture3DAlt[2], MaxTexture3DDepthAlt, 49)                                             \
    X(pciDomainID, PciDomainId, 50)                                                             \
    X(texturePitchAlignment, TexturePitchAlignment, 51)                                         \
    X(maxTextureCubemap, MaxTextureCubemapWidth, 52)                                            \
    X(maxTextureCubemapLayered[0], MaxTextureCubemapLayeredWidth, 53)                           \
    X(maxTextureCubemapLayered[1], MaxTextureCubemapLayeredLayers, 54)                          \
    X(maxSurface1D, MaxSurface1DWidth, 55)                                                      \
    X(maxSurface2D[0], MaxSurface2DWidth, 56)                                                   \
    X(maxSurface2D[1], MaxSurface2DHeight, 57)                                                  \
    X(maxSurface3D[0], MaxSurface3DWidth, 58)                                                   \
    X(maxSurface3D[1], MaxSurface3DHeight, 59)                                                  \
    X(maxSurface3D[2], MaxSurface3DDepth, 60)                                                   \
    X(maxSurface1DLayered[0], MaxSurface1DLayeredWidth, 61)                                     \
    X(maxSurface1DLayered[1], MaxSurface1DLayeredLayers, 62)                                    \
    X(maxSurface2DLayered[0], MaxSurface2DLayeredWidth, 63)                                     \
    X(maxSurface2DLayered[1], MaxSurface2DLayeredHeight, 64)                                    \
    X(maxSurface2DLayered[2], MaxSurface2DLayeredLayers, 65)                                    \
    X(maxSurfaceCubemap, MaxSurfaceCubemapWidth, 66)                                            \
    X(maxSurfaceCubemapLayered[0], MaxSurfaceCubemapLayeredWidth, 67)                           \
    X(maxSurfaceCubemapLayered[1], MaxSurfaceCubemapLayeredLayers, 68)                          \
    X(maxTexture1DLinear, MaxTexture1DLinearWidth, 69)                                          \
    X(maxTexture2DLinear[0], MaxTexture2DLinearWidth, 70)                                       \
    X(maxTexture2DLinear[1], MaxTexture2DLinearHeight, 71)                                      \
    X(maxTexture2DLinear[2], MaxTexture2DLinearPitch, 72)                                       \
    X(maxTexture2DMipmap[0], MaxTexture2DMipmappedWidth, 73)                                    \
    X(maxTexture2DMipmap[1], MaxTexture2DMipmappedHeight, 74)                                   \
    X(major, ComputeCapabilityMajor, 75)                                                        \
    X(minor, ComputeCapabilityMinor, 76)                                                        \
    X(maxTexture1DMipmap, MaxTexture1DMipmappedWidth, 77)                                       \
    X(streamPrioritiesSupported, StreamPrioritiesSupported, 78)                                 \
    X(globalL1CacheSupported, GlobalL1CacheSupported, 79)                                       \
    X(localL1CacheSupported, LocalL1CacheSupported, 80)                                         \
    X(sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor, 81)                         \
    X(regsPerMultiprocessor, MaxRegistersPerMultiprocessor, 82)                                 \
    X(managedMemory, ManagedMemory, 83)                                                         \
    X(isMultiGpuBoard, IsMultiGpuBoard, 84)                                                     \
    X(multiGpuBoardGroupID, MultiGpuBoardGroupID, 85)                                           \
    X(hostNativeAtomicSupported, HostNativeAtomicSupported, 86)                                 \
    X(singleToDoublePrecisionPerfRatio, SingleToDoublePrecisionPerfRatio, 87)                   \
    X(pageableMemoryAccess, PageableMemoryAccess, 88)                                           \
    X(concurrentManagedAccess, ConcurrentManagedAccess, 89)                                     \
    X(computePreemptionSupported, ComputePreemptionSupported, 90)                               \
    X(canUseHostPointerForRegisteredMem, CanUseHostPointerForRegisteredMem, 91)                 \
    X(cooperativeLaunch, CooperativeLaunch, 95)                                                 \
    X(cooperativeMultiDeviceLaunch, CooperativeMultiDeviceLaunch, 96)                           \
    X(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin, 97)                                 \
    X(hostRegisterSupported, HostRegisterSupported, 99)                                         \
    X(pageableMemoryAccessUsesHostPageTables, PageableMemoryAccessUsesHostPageTables, 100)      \
    X(directManagedMemAccessFromHost, DirectManagedMemAccessFromHost, 101)                      \
    X(maxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor, 106)                              \
    X(persistingL2CacheMaxSize, MaxPersistingL2CacheSize, 108)                                  \
    X(accessPolicyMaxWindowSize, MaxAccessPolicyWindowSize, 109)                                \
    X(reservedSharedMemPerBlock, ReservedSharedMemoryPerBlock, 111)                             \
    X(sparseCudaArraySupported, SparseCudaArraySupported, 112)                                  \
    X(hostRegisterReadOnlySupported, HostRegisterReadOnlySupported, 113)                        \
    X(timelineSemaphoreInteropSupported, TimelineSemaphoreInteropSupported, 114)                \
    X(memoryPoolsSupported, MemoryPoolsSupported, 115)                                          \
    X(gpuDirectRDMASupported, GPUDirectRDMASupported, 116)                                      \
    X(gpuDirectRDMAFlushWritesOptions, GPUDirectRDMAFlushWritesOptions, 117)                    \
    X(gpuDirectRDMAWritesOrdering, GPUDirectRDMAWritesOrdering, 118)                            \
    X(memoryPoolSupportedHandleTypes, MemoryPoolSupportedHandleTypes, 119)                      \
    X(clusterLaunch, ClusterLaunch, 120)                                                        \
    X(deferredMappingCudaArraySupported, DeferredMappingCudaArraySupported, 121)                \
    X(ipcEventSupported, IpcEventSupport, 125)                                                  \
    X(unifiedFunctionPointers, Reserved129, 129)                                                \
    X(deviceNumaConfig, NumaConfig, 130)                                                        \
    X(deviceNumaId, NumaId, 131)                                                                \
    X(mpsEnabled, MpsEnabled, 133)                                                              \
    X(hostNumaId, HostNumaId, 134)                                                              \
    X(gpuPciDeviceID, GpuPciDeviceId, 139)                                                      \
    X(gpuPciSubsystemID, GpuPciSubsystemId, 140)                                                \
    X(hostNumaMultinodeIpcSupported, HostNumaMultinodeIpcSupported, 143)

#define LAB_ENUMERATOR(name, number, text) name = number,
typedef enum cudaError { LAB_ERRORS(LAB_ENUMERATOR) } cudaError_t;
#undef LAB_ENUMERATOR
#define LAB_ENUMERATOR(field, name, number) cudaDevAttr##name = number,
enum cudaDeviceAttr { LAB_PROPERTIES(LAB_ENUMERATOR) };
#undef LAB_ENUMERATOR

typedef struct CUuuid_st { char bytes[16]; } cudaUUID_t;
struct cudaDeviceProp {
    char name[256], luid[8];
    cudaUUID_t uuid;
    size_t totalGlobalMem, sharedMemPerBlock, memPitch, totalConstMem, textureAlignment;
    size_t texturePitchAlignment, surfaceAlignment, sharedMemPerMultiprocessor;
    size_t sharedMemPerBlockOptin, reservedSharedMemPerBlock;
    unsigned luidDeviceNodeMask, gpuDirectRDMAFlushWritesOptions, memoryPoolSupportedHandleTypes;
    unsigned gpuPciDeviceID, gpuPciSubsystemID;
    int maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3], warpSize, regsPerBlock;
    int clockRate, deviceOverlap, multiProcessorCount, kernelExecTimeoutEnabled, integrated;
    int canMapHostMemory, computeMode, maxTexture1D, maxTexture2D[2], maxTexture3D[3];
    int maxTexture2DLayered[3], concurrentKernels, ECCEnabled, pciBusID, pciDeviceID;
    int tccDriver, memoryClockRate, memoryBusWidth, l2CacheSize, maxThreadsPerMultiProcessor;
    int asyncEngineCount, unifiedAddressing, maxTexture1DLayered[2], maxTexture2DGather[2];
    int maxTexture3DAlt[3], pciDomainID, maxTextureCubemap, maxTextureCubemapLayered[2];
    int maxSurface1D, maxSurface2D[2], maxSurface3D[3], maxSurface1DLayered[2];
    int maxSurface2DLayered[3], maxSurfaceCubemap, maxSurfaceCubemapLayered[2];
    int maxTexture1DLinear, maxTexture2DLinear[3], maxTexture2DMipmap[2], major, minor;
    int maxTexture1DMipmap, streamPrioritiesSupported, globalL1CacheSupported;
    int localL1CacheSupported, regsPerMultiprocessor, managedMemory, isMultiGpuBoard;
    int multiGpuBoardGroupID, hostNativeAtomicSupported, singleToDoublePrecisionPerfRatio;
    int pageableMemoryAccess, concurrentManagedAccess, computePreemptionSupported;
    int canUseHostPointerForRegisteredMem, cooperativeLaunch, cooperativeMultiDeviceLaunch;
    int hostRegisterSupported, pageableMemoryAccessUsesHostPageTables;
    int directManagedMemAccessFromHost, maxBlocksPerMultiProcessor, persistingL2CacheMaxSize;
    int accessPolicyMaxWindowSize, sparseCudaArraySupported, hostRegisterReadOnlySupported;
    int timelineSemaphoreInteropSupported, memoryPoolsSupported, gpuDirectRDMASupported;
    int gpuDirectRDMAWritesOrdering, clusterLaunch, deferredMappingCudaArraySupported;
    int ipcEventSupported, unifiedFunctionPointers, deviceNumaConfig, deviceNumaId;
    int mpsEnabled, hostNumaId, hostNumaMultinodeIpcSupported;
};

typedef enum cudaDataType_t {
    CUDA_R_32F, CUDA_R_64F, CUDA_R_16F, CUDA_R_8I, CUDA_R_32I = 10, CUDA_R_16BF = 14
} cudaDataType;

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
    cudaFuncAttributeMaxDynamicSharedMemorySize = 8, cudaFuncAttributePreferredSharedMemoryCarveout,
    cudaFuncAttributeNonPortableClusterSizeAllowed = 14,
    cudaFuncAttributeClusterSchedulingPolicyPreference
};
enum cudaClusterSchedulingPolicy {
    cudaClusterSchedulingPolicyDefault, cudaClusterSchedulingPolicySpread,
    cudaClusterSchedulingPolicyLoadBalancing
};
enum cudaLaunchAttributeID {
    cudaLaunchAttributeIgnore, cudaLaunchAttributeCooperative = 2,
    cudaLaunchAttributeClusterDimension = 4, cudaLaunchAttributeClusterSchedulingPolicyPreference,
    cudaLaunchAttributeProgrammaticStreamSerialization, cudaLaunchAttributePriority = 8,
    cudaLaunchAttributePreferredSharedMemoryCarveout = 14
};
union cudaLaunchAttributeValue {
    char pad[64];
    int cooperative, programmaticStreamSerializationAllowed, priority;
    struct { unsigned x, y, z; } clusterDim;
    cudaClusterSchedulingPolicy clusterSchedulingPolicyPreference;
    unsigned sharedMemCarveout;
};
struct cudaLaunchAttribute { cudaLaunchAttributeID id; char pad[4]; cudaLaunchAttributeValue val; };
enum cudaGetDriverEntryPointFlags {
    cudaEnableDefault, cudaEnableLegacyStream, cudaEnablePerThreadDefaultStream
};
enum cudaDriverEntryPointQueryResult {
    cudaDriverEntryPointSuccess, cudaDriverEntryPointSymbolNotFound,
    cudaDriverEntryPointVersionNotSufficent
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
