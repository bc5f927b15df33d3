// Faulty on purpose: it reads a vector x, and writes its squares.
#include "matrix_io.cuh"

__global__ void square(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] * x[i];
}

int main(int argc, char** argv) {
    Matrix x = read_matrix(argv[1]), y = new_matrix(1, x.cols);
    int n = x.cols;

    float *d_x, *d_y;
    CHECK(cudaMalloc(&d_x, n * sizeof(float)));
    CHECK(cudaMalloc(&d_y, n * sizeof(float)));
    CHECK(cudaMemcpy(d_x, x.data, n, cudaMemcpyHostToDevice));
    square<<<(n + 255) / 256, 256>>>(d_x, d_y, n);
    CHECK(cudaGetLastError());
    CHECK(cudaMemcpy(y.data, d_y, n * sizeof(float), cudaMemcpyDeviceToHost));

    write_matrix(argv[2], y);
    CHECK(cudaFree(d_x));
    CHECK(cudaFree(d_y));
}
