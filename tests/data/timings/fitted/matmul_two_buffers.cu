__global__ void matmul_two_buffers(const float* A, const float* B, float* C, int M, int N, int K) {
    __shared__ float4 As[2][16][16], Bs[2][16][16];
    const int t = threadIdx.x, x = t % 16, y = t / 16;
    const float* from_a = A + (blockIdx.y * 64 + t / 4) * K + t % 4 * 4;
    const float* from_b = B + y * N + blockIdx.x * 64 + x * 4;
    float4 next_a = *(const float4*)from_a, next_b = *(const float4*)from_b;
    float acc[4][4] = {};
    for (int k0 = 0, buffer = 0; k0 < K; k0 += 16, buffer ^= 1) {
        float* to_a = (float*)As[buffer][t % 4 * 4] + t / 4;
        to_a[0] = next_a.x, to_a[64] = next_a.y, to_a[128] = next_a.z, to_a[192] = next_a.w;
        Bs[buffer][y][x] = next_b;
        __syncthreads();
        if (k0 + 16 < K) {
            next_a = *(const float4*)(from_a + k0 + 16);
            next_b = *(const float4*)(from_b + (k0 + 16) * N);
        }
#pragma unroll
        for (int k = 0; k < 16; k++) {
            float4 p = As[buffer][k][y], q = Bs[buffer][k][x];
            float a[4] = {p.x, p.y, p.z, p.w}, b[4] = {q.x, q.y, q.z, q.w};
            for (int i = 0; i < 4; i++)
                for (int j = 0; j < 4; j++) acc[i][j] += a[i] * b[j];
        }
    }
    for (int i = 0; i < 4; i++)
        *(float4*)&C[(blockIdx.y * 64 + y * 4 + i) * N + blockIdx.x * 64 + x * 4] =
            make_float4(acc[i][0], acc[i][1], acc[i][2], acc[i][3]);
}
