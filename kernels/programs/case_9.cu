// Faulty on purpose: it reads a matrix A, and writes the sum of each column.
#include "matrix_io.cuh"

__global__ void column_sums(Matrix A, float* y) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (col < A.cols) {
        float sum = 0;
        for (int row = 0; row < A.rows; ++row) sum += A.data[row * A.cols + col];
        y[col] = sum;
    }
}

int main(int argc, char** argv) {
    Matrix A = read_matrix(argv[1]), y = new_matrix(1, A.cols);

    float* d_y;
    CHECK(cudaMalloc(&d_y, A.cols * sizeof(float)));
    column_sums<<<(A.cols + 255) / 256, 256>>>(A, d_y);
    CHECK(cudaGetLastError());
    CHECK(cudaMemcpy(y.data, d_y, A.cols * sizeof(float), cudaMemcpyDeviceToHost));

    write_matrix(argv[2], y);
    CHECK(cudaFree(d_y));
}
