#define REAL float
__global__ void matmul_dynamic(const REAL* A, const REAL* B, REAL* C, int M, int N, int K) {
    extern __shared__ REAL tiles[];
    const int w = blockDim.x, tx = threadIdx.x, ty = threadIdx.y;
    REAL *sa = tiles, *sb = tiles + w * w;
    const int r = blockIdx.y * w + ty, c = blockIdx.x * w + tx;
    REAL acc = 0;
    for (int k0 = 0; k0 < K; k0 += w) {
        sa[ty * w + tx] = (r < M && k0 + tx < K) ? A[r * K + k0 + tx] : 0;
        sb[ty * w + tx] = (k0 + ty < K && c < N) ? B[(k0 + ty) * N + c] : 0;
        __syncthreads();
        for (int k = 0; k < w; k++) acc += sa[ty * w + k] * sb[k * w + tx];
        __syncthreads();
    }
    if (r < M && c < N) C[r * N + c] = acc;
}
