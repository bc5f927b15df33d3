// A whole program at its shortest: allocate, copy in, launch, copy out and free.
#include <stdio.h>

__global__ void add(const float* x, const float* y, float* z, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) z[i] = x[i] + y[i];
}

int main() {
    const int n = 1000;
    float x[n], y[n], z[n];
    for (int i = 0; i < n; ++i) x[i] = i, y[i] = 100;

    size_t bytes = n * sizeof(float);
    float *d_x, *d_y, *d_z;  // d_ marks a pointer into device memory
    cudaMalloc(&d_x, bytes);
    cudaMalloc(&d_y, bytes);
    cudaMalloc(&d_z, bytes);

    cudaMemcpy(d_x, x, bytes, cudaMemcpyHostToDevice);
    cudaMemcpy(d_y, y, bytes, cudaMemcpyHostToDevice);

    add<<<(n + 255) / 256, 256>>>(d_x, d_y, d_z, n);

    cudaMemcpy(z, d_z, bytes, cudaMemcpyDeviceToHost);
    printf("z[0] = %g and z[%d] = %g\n", z[0], n - 1, z[n - 1]);

    cudaFree(d_x);
    cudaFree(d_y);
    cudaFree(d_z);
}
