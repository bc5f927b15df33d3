// Kernels as learners write them, for holding a time model against a GPU.
#ifndef T
#define T 16
#endif
#ifndef PAD
#define PAD 0
#endif
#ifndef R
#define R 4
#endif

extern "C" __global__ void plain(const float* A, const float* B, float* C, int M, int N, int K) {
    int c = blockIdx.x * blockDim.x + threadIdx.x, r = blockIdx.y * blockDim.y + threadIdx.y;
    if (r >= M || c >= N) return;
    float acc = 0;
    for (int k = 0; k < K; k++) acc += A[r * K + k] * B[k * N + c];
    C[r * N + c] = acc;
}

extern "C" __global__ void plain_swapped(const float* A, const float* B, float* C, int M, int N, int K) {
    int r = blockIdx.x * blockDim.x + threadIdx.x, c = blockIdx.y * blockDim.y + threadIdx.y;
    if (r >= M || c >= N) return;
    float acc = 0;
    for (int k = 0; k < K; k++) acc += A[r * K + k] * B[k * N + c];
    C[r * N + c] = acc;
}

extern "C" __global__ void tiles(const float* A, const float* B, float* C, int M, int N, int K) {
    __shared__ float a[T][T + PAD], b[T][T + PAD];
    int x = threadIdx.x, y = threadIdx.y, c = blockIdx.x * T + x, r = blockIdx.y * T + y;
    float acc = 0;
    for (int p = 0; p < K; p += T) {
        a[y][x] = r < M && p + x < K ? A[r * K + p + x] : 0;
        b[y][x] = c < N && p + y < K ? B[(p + y) * N + c] : 0;
        __syncthreads();
        for (int k = 0; k < T; k++) acc += a[y][k] * b[k][x];
        __syncthreads();
    }
    if (r < M && c < N) C[r * N + c] = acc;
}

// Each thread keeps R rows of one column. The block is T by T / R.
extern "C" __global__ void strips(const float* A, const float* B, float* C, int M, int N, int K) {
    __shared__ float a[T][T], b[T][T];
    int x = threadIdx.x, y = threadIdx.y * R, c = blockIdx.x * T + x, r = blockIdx.y * T + y;
    float acc[R] = {};
    for (int p = 0; p < K; p += T) {
        for (int i = 0; i < R; i++) {
            a[y + i][x] = A[(r + i) * K + p + x];
            b[y + i][x] = B[(p + y + i) * N + c];
        }
        __syncthreads();
        for (int k = 0; k < T; k++)
            for (int i = 0; i < R; i++) acc[i] += a[y + i][k] * b[k][x];
        __syncthreads();
    }
    for (int i = 0; i < R; i++) C[(r + i) * N + c] = acc[i];
}

extern "C" __global__ void row_each(const float* A, const float* v, float* y, int M, int N) {
    int r = blockIdx.x * blockDim.x + threadIdx.x;
    if (r >= M) return;
    float acc = 0;
    for (int j = 0; j < N; j++) acc += A[(size_t)r * N + j] * v[j];
    y[r] = acc;
}

extern "C" __global__ void row_a_warp(const float* A, const float* v, float* y, int M, int N) {
    int r = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (r >= M) return;
    float acc = 0;
    for (int j = lane; j < N; j += 32) acc += A[(size_t)r * N + j] * v[j];
    for (int d = 16; d; d /= 2) acc += __shfl_down_sync(~0u, acc, d);
    if (lane == 0) y[r] = acc;
}

extern "C" __global__ void flip(const float* A, float* B, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < n && y < n) B[x * n + y] = A[y * n + x];
}

// The block is 32 by 8.
extern "C" __global__ void flip_tiles(const float* A, float* B, int n) {
    __shared__ float t[32][32 + PAD];
    int x = threadIdx.x;
    for (int y = threadIdx.y; y < 32; y += 8) t[y][x] = A[(blockIdx.y * 32 + y) * n + blockIdx.x * 32 + x];
    __syncthreads();
    for (int y = threadIdx.y; y < 32; y += 8) B[(blockIdx.x * 32 + y) * n + blockIdx.y * 32 + x] = t[x][y];
}

extern "C" __global__ void add_every(const float* x, const float* y, float* z, int n, int stride) {
    size_t i = (size_t)(blockIdx.x * blockDim.x + threadIdx.x) * stride;
    if (i < n) z[i] = x[i] + y[i];
}

extern "C" __global__ void total_by_atomics(const float* x, float* total, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(total, x[i]);
}
