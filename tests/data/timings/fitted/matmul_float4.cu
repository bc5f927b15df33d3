__global__ void __launch_bounds__(256) matmul_float4(const float* A, const float* B, float* C, int M, int N, int K) {
    __shared__ __align__(16) float As[8][128], Bs[8][128];
    const int t = threadIdx.x, x = t % 16 * 8, y = t / 16 * 8;
    const int top = blockIdx.y * 128, left = blockIdx.x * 128;
    float acc[8][8] = {};
    for (int k0 = 0; k0 < K; k0 += 8) {
        float4 a = *(const float4*)&A[(top + t / 2) * K + k0 + t % 2 * 4];
        As[t % 2 * 4][t / 2] = a.x;
        As[t % 2 * 4 + 1][t / 2] = a.y;
        As[t % 2 * 4 + 2][t / 2] = a.z;
        As[t % 2 * 4 + 3][t / 2] = a.w;
        *(float4*)&Bs[t / 32][t % 32 * 4] = *(const float4*)&B[(k0 + t / 32) * N + left + t % 32 * 4];
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 8; k++)
#pragma unroll
            for (int i = 0; i < 8; i++)
#pragma unroll
                for (int j = 0; j < 8; j++) acc[i][j] += As[k][y + i] * Bs[k][x + j];
        __syncthreads();
    }
    for (int i = 0; i < 8; i++)
        for (int j = 0; j < 8; j += 4)
            *(float4*)&C[(top + y + i) * N + left + x + j] =
                make_float4(acc[i][j], acc[i][j + 1], acc[i][j + 2], acc[i][j + 3]);
}
