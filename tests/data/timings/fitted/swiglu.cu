#include <cuda_fp16.h>

__global__ void swiglu(const half* gate, const half* up, half* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float g = __half2float(gate[i]);
    y[i] = __float2half(g / (1 + expf(-g)) * __half2float(up[i]));
}
