__global__ void matmul_split_k(const float* A, const float* B, float* C, int M, int N, int K) {
    __shared__ float a[16][16], b[16][16];
    int x = threadIdx.x, y = threadIdx.y, col = blockIdx.x * 16 + x, row = blockIdx.y * 16 + y;
    int share = K / gridDim.z;
    float part = 0;
    for (int k0 = blockIdx.z * share; k0 < (blockIdx.z + 1) * share; k0 += 16) {
        a[y][x] = A[row * K + k0 + x];
        b[y][x] = B[(k0 + y) * N + col];
        __syncthreads();
        for (int k = 0; k < 16; k++) part += a[y][k] * b[k][x];
        __syncthreads();
    }
    atomicAdd(&C[row * N + col], part);
}
