// Faulty on purpose: it reads a vector x, and writes its cubes.
#include "matrix_io.cuh"

__global__ void cube(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= x[i] * x[i];
}

int main(int argc, char** argv) {
    Matrix x = read_matrix(argv[1]);
    int n = x.cols;
    size_t bytes = n * sizeof(float);

    float *pinned, *d_x;
    cudaStream_t stream;
    CHECK(cudaMallocHost(&pinned, bytes));
    CHECK(cudaMalloc(&d_x, bytes));
    CHECK(cudaStreamCreate(&stream));
    for (int i = 0; i < n; ++i) pinned[i] = x.data[i];

    CHECK(cudaMemcpyAsync(d_x, pinned, bytes, cudaMemcpyHostToDevice, stream));
    cube<<<(n + 255) / 256, 256, 0, stream>>>(d_x, n);
    CHECK(cudaGetLastError());
    CHECK(cudaMemcpyAsync(pinned, d_x, bytes, cudaMemcpyDeviceToHost, stream));
    for (int i = 0; i < n; ++i) x.data[i] = pinned[i];
    CHECK(cudaStreamSynchronize(stream));

    write_matrix(argv[2], x);
    CHECK(cudaStreamDestroy(stream));
    CHECK(cudaFree(d_x));
    CHECK(cudaFreeHost(pinned));
}
