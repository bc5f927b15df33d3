// A whole program at its shortest: allocate, copy in, launch, copy out and free.
#include <stdio.h>
#include <stdlib.h>

// A grid-stride loop, so any number of threads can share the work.
__global__ void add(const float* x, const float* y, float* z, int n) {
    int stride = gridDim.x * blockDim.x;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += stride) z[i] = x[i] + y[i];
}

int main() {
    const int n = 1 << 20;
    size_t bytes = n * sizeof(float);
    float *x = (float*)malloc(bytes), *y = (float*)malloc(bytes), *z = (float*)malloc(bytes);
    for (int i = 0; i < n; ++i) x[i] = i, y[i] = 100;

    float *d_x, *d_y, *d_z;  // d_ marks a pointer into device memory
    cudaMalloc(&d_x, bytes);
    cudaMalloc(&d_y, bytes);
    cudaMalloc(&d_z, bytes);

    cudaMemcpy(d_x, x, bytes, cudaMemcpyHostToDevice);
    cudaMemcpy(d_y, y, bytes, cudaMemcpyHostToDevice);

    add<<<(n + 255) / 256, 256>>>(d_x, d_y, d_z, n);

    cudaMemcpy(z, d_z, bytes, cudaMemcpyDeviceToHost);
    printf("z[0] = %.0f and z[%d] = %.0f\n", z[0], n - 1, z[n - 1]);

    cudaFree(d_x);
    cudaFree(d_y);
    cudaFree(d_z);
    free(x), free(y), free(z);
}
