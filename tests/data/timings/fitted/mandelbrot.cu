#define REAL float
__global__ void mandelbrot(int* counts, int n, int most) {
    int px = blockIdx.x * blockDim.x + threadIdx.x, py = blockIdx.y * blockDim.y + threadIdx.y;
    if (px >= n || py >= n) return;
    REAL cx = REAL(3) * px / n - 2, cy = REAL(3) * py / n - REAL(1.5), x = 0, y = 0;
    int turns = 0;
    while (turns < most && x * x + y * y < 4) {
        REAL next = x * x - y * y + cx;
        y = 2 * x * y + cy;
        x = next;
        turns++;
    }
    counts[py * n + px] = turns;
}
