// Split each float into two halves: the nearest half, and the nearest to what that one leaves.
// Launch: a thread for each of the n elements. None may be larger than 65,504.
#include <cuda_fp16.h>

__global__ void high_and_low(const float* x, half* high, half* low, size_t n) {
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float value = x[i];
    half nearest = __float2half(value);
    high[i] = nearest;
    low[i] = __float2half(value - __half2float(nearest));  // the subtraction is exact
}
