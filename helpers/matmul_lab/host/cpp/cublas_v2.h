// cuBLAS's products of real numbers. `host/calls/blas.py` has what each one does.
#pragma once
#include "cuda_bf16.h"
#include "cuda_fp16.h"
#include "cuda_runtime.h"

#define CUBLAS_V2_H_
#define CUBLAS_API_H_
#define CUBLAS_VER_MAJOR 13
#define CUBLAS_VERSION 130000
#define LAB_STATUSES(X)                                                        \
    X(SUCCESS, 0, "success")                                                   \
    X(NOT_INITIALIZED, 1, "the library was not initialized")                   \
    X(ALLOC_FAILED, 3, "the resource allocation failed")                       \
    X(INVALID_VALUE, 7, "an unsupported value or parameter was passed to the function") \
    X(ARCH_MISMATCH, 8, "the function requires an architectural feature absent from the device") \
    X(MAPPING_ERROR, 11, "an access to GPU memory space failed")               \
    X(EXECUTION_FAILED, 13, "the function failed to launch on the GPU")        \
    X(INTERNAL_ERROR, 14, "an internal operation failed")                      \
    X(NOT_SUPPORTED, 15, "the requested functionality is not supported")       \
    X(LICENSE_ERROR, 16, "the license check failed")
#define LAB_STATUS(name, number, text) CUBLAS_STATUS_##name = number,
enum cublasStatus_t { LAB_STATUSES(LAB_STATUS) };
#undef LAB_STATUS
inline const char* cublasGetStatusName(cublasStatus_t status) {
#define LAB_STATUS(name, number, text) if (status == number) return "CUBLAS_STATUS_" #name;
    LAB_STATUSES(LAB_STATUS)
#undef LAB_STATUS
    return "<unknown>";
}
inline const char* cublasGetStatusString(cublasStatus_t status) {
#define LAB_STATUS(name, number, text) if (status == number) return text;
    LAB_STATUSES(LAB_STATUS)
#undef LAB_STATUS
    return "<unknown>";
}

typedef struct cublasContext* cublasHandle_t;
enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C };
enum cublasPointerMode_t { CUBLAS_POINTER_MODE_HOST, CUBLAS_POINTER_MODE_DEVICE };
enum cublasGemmAlgo_t {
    CUBLAS_GEMM_DFALT = -1, CUBLAS_GEMM_DEFAULT = -1, CUBLAS_GEMM_ALGO0,
    CUBLAS_GEMM_DFALT_TENSOR_OP = 99, CUBLAS_GEMM_DEFAULT_TENSOR_OP = 99, CUBLAS_GEMM_ALGO0_TENSOR_OP
};
enum cublasMath_t {
    CUBLAS_DEFAULT_MATH, CUBLAS_TENSOR_OP_MATH, CUBLAS_PEDANTIC_MATH, CUBLAS_TF32_TENSOR_OP_MATH,
    CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16
};
enum cublasComputeType_t {
    CUBLAS_COMPUTE_16F = 64, CUBLAS_COMPUTE_16F_PEDANTIC, CUBLAS_COMPUTE_32F = 68,
    CUBLAS_COMPUTE_32F_PEDANTIC, CUBLAS_COMPUTE_64F, CUBLAS_COMPUTE_64F_PEDANTIC, CUBLAS_COMPUTE_32I,
    CUBLAS_COMPUTE_32I_PEDANTIC, CUBLAS_COMPUTE_32F_FAST_16F, CUBLAS_COMPUTE_32F_FAST_16BF,
    CUBLAS_COMPUTE_32F_FAST_TF32 = 77
};
typedef cudaDataType cublasDataType_t;

namespace __lab {
// An error of CUDA's own, left by an earlier kernel, is a failure to run.
inline cublasStatus_t blas_status(cudaError_t code) {
    return code > 16 ? CUBLAS_STATUS_EXECUTION_FAILED : cublasStatus_t(code);
}
struct ComputeType {  // older code gives a cudaDataType
    int number;
    ComputeType(cublasComputeType_t type) : number(type) {}
    ComputeType(cudaDataType type) : number(type) {}
};
inline cublasStatus_t copy_columns(Here here, int rows, int cols, size_t size, const void* from,
        int from_step, void* to, int to_step, cudaMemcpyKind kind, cudaStream_t stream, bool is_async) {
    if (rows < 0 || cols < 0 || from_step <= 0 || to_step <= 0) return CUBLAS_STATUS_INVALID_VALUE;
    auto error = copy(here, to, to_step * size, from, from_step * size, rows * size, cols, kind,
                      stream, is_async);
    return error ? CUBLAS_STATUS_MAPPING_ERROR : CUBLAS_STATUS_SUCCESS;
}
}  // namespace __lab

#define API inline cublasStatus_t
#define HERE __lab::Here here = __lab::Here()
#define ASK(name, ...) { return __lab::blas_status(__lab::call(name, here, __VA_ARGS__)); }
#define HANDLE cublasHandle_t h

API cublasCreate(cublasHandle_t* h, HERE) ASK("blas_create", h)
API cublasDestroy(HANDLE, HERE) ASK("blas_destroy", h)
API cublasGetVersion(cublasHandle_t, int* version) { *version = CUBLAS_VERSION; return {}; }
API cublasSetWorkspace(cublasHandle_t, void*, size_t) { return {}; }
#define SETTING(Name, Type, number)                                                \
    API cublasSet##Name(HANDLE, Type value, HERE) ASK("blas_set", h, number, value) \
    API cublasGet##Name(HANDLE, Type* value, HERE) ASK("blas_get", h, number, value, sizeof(Type))
SETTING(Stream, cudaStream_t, 0)
SETTING(PointerMode, cublasPointerMode_t, 1)
SETTING(MathMode, cublasMath_t, 2)

#define COPIES(Verb, kind)                                                                        \
    API cublas##Verb##Matrix(int rows, int cols, int size, const void* a, int lda, void* b, int ldb, \
        HERE) { return __lab::copy_columns(here, rows, cols, size, a, lda, b, ldb, kind, 0, false); } \
    API cublas##Verb##MatrixAsync(int rows, int cols, int size, const void* a, int lda, void* b,  \
        int ldb, cudaStream_t s, HERE) {                                                          \
        return __lab::copy_columns(here, rows, cols, size, a, lda, b, ldb, kind, s, true);        \
    }                                                                                             \
    API cublas##Verb##Vector(int n, int size, const void* x, int incx, void* y, int incy, HERE) { \
        return cublas##Verb##Matrix(1, n, size, x, incx, y, incy, here);                          \
    }                                                                                             \
    API cublas##Verb##VectorAsync(int n, int size, const void* x, int incx, void* y, int incy,    \
        cudaStream_t s, HERE) { return cublas##Verb##MatrixAsync(1, n, size, x, incx, y, incy, s, here); }
COPIES(Set, cudaMemcpyHostToDevice)
COPIES(Get, cudaMemcpyDeviceToHost)

// An array goes to the runtime as its address, its type, its step, and the stride of its batch.
#define GEMM HANDLE, cublasOperation_t ta, cublasOperation_t tb, int m, int n, int k
#define TYPED(T, x) T x, cudaDataType x##type, int ld##x
#define LAST __lab::ComputeType compute, cublasGemmAlgo_t, HERE
API cublasGemmStridedBatchedEx(GEMM, const void* alpha, TYPED(const void*, a), long long sa,
        TYPED(const void*, b), long long sb, const void* beta, TYPED(void*, c), long long sc,
        int count, LAST)
    ASK("blas_gemm", h, ta, tb, m, n, k, alpha, beta, count, compute.number, a, atype, lda, sa, b,
        btype, ldb, sb, c, ctype, ldc, sc)
API cublasGemmEx(GEMM, const void* alpha, TYPED(const void*, a), TYPED(const void*, b),
                 const void* beta, TYPED(void*, c), LAST)
    ASK("blas_gemm", h, ta, tb, m, n, k, alpha, beta, 1, compute.number, a, atype, lda, 0, b, btype,
        ldb, 0, c, ctype, ldc, 0)
API cublasSgemmEx(GEMM, const float* alpha, TYPED(const void*, a), TYPED(const void*, b),
                  const float* beta, TYPED(void*, c), HERE)
    ASK("blas_gemm", h, ta, tb, m, n, k, alpha, beta, 1, CUDA_R_32F, a, atype, lda, 0, b, btype, ldb,
        0, c, ctype, ldc, 0)
API cublasDotEx(HANDLE, int n, TYPED(const void*, x), TYPED(const void*, y), void* result,
                cudaDataType type, cudaDataType compute, HERE)
    ASK("blas_dot", h, n, compute, result, type, x, xtype, ldx, y, ytype, ldy)
API cublasAxpyEx(HANDLE, int n, const void* alpha, cudaDataType, TYPED(const void*, x),
                 TYPED(void*, y), cudaDataType compute, HERE)
    ASK("blas_axpy", h, n, compute, alpha, x, xtype, ldx, y, ytype, ldy)

#define MATRIX_PRODUCTS(X, T, type)                                                               \
    API cublas##X##gemmStridedBatched(GEMM, const T* alpha, const T* a, int lda, long long sa,    \
            const T* b, int ldb, long long sb, const T* beta, T* c, int ldc, long long sc,        \
            int count, HERE)                                                                      \
        ASK("blas_gemm", h, ta, tb, m, n, k, alpha, beta, count, type, a, type, lda, sa, b, type, \
            ldb, sb, c, type, ldc, sc)                                                            \
    API cublas##X##gemm(GEMM, const T* alpha, const T* a, int lda, const T* b, int ldb,           \
                        const T* beta, T* c, int ldc, HERE)                                       \
        ASK("blas_gemm", h, ta, tb, m, n, k, alpha, beta, 1, type, a, type, lda, 0, b, type, ldb, \
            0, c, type, ldc, 0)
#define VECTOR_PRODUCTS(X, T, type)                                                               \
    API cublas##X##gemvStridedBatched(HANDLE, cublasOperation_t t, int m, int n, const T* alpha,  \
            const T* a, int lda, long long sa, const T* x, int incx, long long sx, const T* beta, \
            T* y, int incy, long long sy, int count, HERE)                                        \
        ASK("blas_gemv", h, t, m, n, alpha, beta, count, type, a, lda, sa, x, incx, sx, y, incy, sy) \
    API cublas##X##gemv(HANDLE, cublasOperation_t t, int m, int n, const T* alpha, const T* a,    \
                        int lda, const T* x, int incx, const T* beta, T* y, int incy, HERE)       \
        ASK("blas_gemv", h, t, m, n, alpha, beta, 1, type, a, lda, 0, x, incx, 0, y, incy, 0)     \
    API cublas##X##dot(HANDLE, int n, const T* x, int incx, const T* y, int incy, T* result, HERE) \
        ASK("blas_dot", h, n, type, result, type, x, type, incx, y, type, incy)                   \
    API cublas##X##axpy(HANDLE, int n, const T* alpha, const T* x, int incx, T* y, int incy, HERE) \
        ASK("blas_axpy", h, n, type, alpha, x, type, incx, y, type, incy)
MATRIX_PRODUCTS(H, __half, CUDA_R_16F)
MATRIX_PRODUCTS(S, float, CUDA_R_32F)
MATRIX_PRODUCTS(D, double, CUDA_R_64F)
VECTOR_PRODUCTS(S, float, CUDA_R_32F)
VECTOR_PRODUCTS(D, double, CUDA_R_64F)
#define cublasCreate_v2 cublasCreate
#define cublasDestroy_v2 cublasDestroy
#define cublasSgemm_v2 cublasSgemm
#define cublasDgemm_v2 cublasDgemm

#undef API
#undef HERE
#undef ASK
#undef HANDLE
#undef SETTING
#undef COPIES
#undef GEMM
#undef TYPED
#undef LAST
#undef MATRIX_PRODUCTS
#undef VECTOR_PRODUCTS
