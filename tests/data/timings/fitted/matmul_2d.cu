#define REAL float
#define TM 4
#define THREADS_X 16
constexpr int BM = THREADS_X * TM, BK = 8, THREADS = THREADS_X * THREADS_X;
__global__ void matmul_2d(const REAL* A, const REAL* B, REAL* C, int M, int N, int K) {
    __shared__ REAL As[BM * BK], Bs[BK * BM];
    const int tc = threadIdx.x % THREADS_X, tr = threadIdx.x / THREADS_X;
    A += blockIdx.y * BM * K;
    B += blockIdx.x * BM;
    C += blockIdx.y * BM * N + blockIdx.x * BM;
    REAL results[TM * TM] = {}, regA[TM], regB[TM];
    for (int k0 = 0; k0 < K; k0 += BK, A += BK, B += BK * N) {
        for (int o = 0; o < BM * BK; o += THREADS) {
            int i = o + threadIdx.x;
            As[i] = A[i / BK * K + i % BK];
            Bs[i] = B[i / BM * N + i % BM];
        }
        __syncthreads();
        for (int k = 0; k < BK; ++k) {
            for (int i = 0; i < TM; ++i) regA[i] = As[(tr * TM + i) * BK + k];
            for (int i = 0; i < TM; ++i) regB[i] = Bs[k * BM + tc * TM + i];
            for (int m = 0; m < TM; ++m)
                for (int n = 0; n < TM; ++n) results[m * TM + n] += regA[m] * regB[n];
        }
        __syncthreads();
    }
    for (int m = 0; m < TM; ++m)
        for (int n = 0; n < TM; ++n) C[(tr * TM + m) * N + tc * TM + n] = results[m * TM + n];
}
