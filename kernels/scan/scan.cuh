// Inclusive scans of one int for each thread. Every thread of the warp, or block, must call.
// Blocks are 1-D, and made of whole warps.
__device__ inline int warp_scan(int value) {
    for (int step = 1; step < 32; step *= 2) {
        int below = __shfl_up_sync(0xffffffff, value, step);
        if (threadIdx.x % 32 >= step) value += below;
    }
    return value;
}

// A second call needs a barrier before it, since it reuses warp_totals.
__device__ inline int block_scan(int value) {
    __shared__ int warp_totals[32];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    value = warp_scan(value);
    if (lane == 31) warp_totals[warp] = value;
    __syncthreads();
    int earlier = warp_scan(lane < warp ? warp_totals[lane] : 0);
    return value + __shfl_sync(0xffffffff, earlier, 31);
}
