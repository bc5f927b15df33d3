// The kernels that `beside_pocl.py` times. With its macros, they are OpenCL C too.

__global__ void naive(int n, GLOBAL const float* A, GLOBAL const float* B, GLOBAL float* C) {
    int row = blockIdx.y * 16 + threadIdx.y, col = blockIdx.x * 16 + threadIdx.x;
    if (row >= n || col >= n) return;
    float sum = 0;
    for (int k = 0; k < n; ++k) sum += A[row * n + k] * B[k * n + col];
    C[row * n + col] = sum;
}

__global__ void tiled(int n, GLOBAL const float* A, GLOBAL const float* B, GLOBAL float* C) {
    __shared__ float a[16][16], b[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, col = blockIdx.x * 16 + x;
    float sum = 0;
    for (int start = 0; start < n; start += 16) {
        a[y][x] = A[row * n + start + x];
        b[y][x] = B[(start + y) * n + col];
        __syncthreads();
        for (int k = 0; k < 16; ++k) sum += a[y][k] * b[k][x];
        __syncthreads();
    }
    C[row * n + col] = sum;
}

__global__ void register_tiles(int n, GLOBAL const float* A, GLOBAL const float* B,
                               GLOBAL float* C) {
    __shared__ float a[64][16], b[16][64];
    int x = threadIdx.x, y = threadIdx.y, top = blockIdx.y * 64, left = blockIdx.x * 64;
    float sums[4][4] = {{0}};
    for (int start = 0; start < n; start += 16) {
        for (int i = 0; i < 4; ++i) {
            a[y + 16 * i][x] = A[(top + y + 16 * i) * n + start + x];
            b[y][x + 16 * i] = B[(start + y) * n + left + x + 16 * i];
        }
        __syncthreads();
        for (int k = 0; k < 16; ++k)
            for (int i = 0; i < 4; ++i)
                for (int j = 0; j < 4; ++j) sums[i][j] += a[4 * y + i][k] * b[k][4 * x + j];
        __syncthreads();
    }
    for (int i = 0; i < 4; ++i)
        for (int j = 0; j < 4; ++j) C[(top + 4 * y + i) * n + left + 4 * x + j] = sums[i][j];
}

__global__ void add(int n, GLOBAL const float* a, GLOBAL const float* b, GLOBAL float* c) {
    int i = blockIdx.x * 256 + threadIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}

__global__ void block_tree(GLOBAL const float* x, GLOBAL float* sums) {
    __shared__ float part[256];
    int t = threadIdx.x;
    part[t] = x[blockIdx.x * 256 + t];
    __syncthreads();
    for (int stride = 128; stride > 0; stride /= 2) {
        if (t < stride) part[t] += part[t + stride];
        __syncthreads();
    }
    if (t == 0) sums[blockIdx.x] = part[0];
}

__global__ void transpose(int n, GLOBAL const float* in, GLOBAL float* out) {
    __shared__ float tile[32][33];
    int x = threadIdx.x, top = blockIdx.y * 32, left = blockIdx.x * 32;
    for (int y = threadIdx.y; y < 32; y += 8) tile[y][x] = in[(top + y) * n + left + x];
    __syncthreads();
    for (int y = threadIdx.y; y < 32; y += 8) out[(left + y) * n + top + x] = tile[x][y];
}

__global__ void blur(int n, GLOBAL const float* in, GLOBAL float* out) {
    int row = blockIdx.y * 16 + threadIdx.y, col = blockIdx.x * 16 + threadIdx.x;
    float sum = 0;
    for (int i = row - 2; i <= row + 2; ++i)
        for (int j = col - 2; j <= col + 2; ++j)
            if (i >= 0 && i < n && j >= 0 && j < n) sum += in[i * n + j];
    out[row * n + col] = sum / 25;
}

__global__ void softmax(int n, GLOBAL const float* in, GLOBAL float* out) {
    __shared__ float part[256];
    int t = threadIdx.x, first = blockIdx.x * n;
    float sum = 0;
    for (int i = t; i < n; i += 256) sum += expf(in[first + i]);
    part[t] = sum;
    __syncthreads();
    for (int stride = 128; stride > 0; stride /= 2) {
        if (t < stride) part[t] += part[t + stride];
        __syncthreads();
    }
    for (int i = t; i < n; i += 256) out[first + i] = expf(in[first + i]) / part[0];
}

__global__ void mandelbrot(int n, GLOBAL int* out) {
    int row = blockIdx.y * 16 + threadIdx.y, col = blockIdx.x * 16 + threadIdx.x, count = 0;
    float a = 3.0f * col / n - 2, b = 3.0f * row / n - 1.5f, x = 0, y = 0;
    for (; count < 256 && x * x + y * y < 4; ++count) {
        float next = x * x - y * y + a;
        y = 2 * x * y + b;
        x = next;
    }
    out[row * n + col] = count;
}

__global__ void bodies(int n, GLOBAL const float* places, GLOBAL float* potentials) {
    int i = blockIdx.x * 256 + threadIdx.x;
    float x = places[2 * i], y = places[2 * i + 1], sum = 0;
    for (int j = 0; j < n; ++j) {
        float dx = places[2 * j] - x, dy = places[2 * j + 1] - y;
        sum += rsqrtf(dx * dx + dy * dy + 0.01f);
    }
    potentials[i] = sum;
}

__global__ void histogram(int n, GLOBAL const int* keys, GLOBAL int* bins) {
    __shared__ int own[256];
    int t = threadIdx.x;
    own[t] = 0;
    __syncthreads();
    for (int i = blockIdx.x * 256 + t; i < n; i += gridDim.x * 256) atomicAdd(&own[keys[i]], 1);
    __syncthreads();
    atomicAdd(&bins[t], own[t]);
}

__global__ void sparse(GLOBAL const int* starts, GLOBAL const int* columns,
                       GLOBAL const float* values, GLOBAL const float* x, GLOBAL float* y) {
    int row = blockIdx.x * 256 + threadIdx.x;
    float sum = 0;
    for (int i = starts[row]; i < starts[row + 1]; ++i) sum += values[i] * x[columns[i]];
    y[row] = sum;
}
