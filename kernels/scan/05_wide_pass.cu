// One pass with large tiles: each thread keeps LOADS groups of four elements in registers.
// Launch: a block of THREADS for each 4 * LOADS * THREADS elements, and a board as for one_pass.
// x and out must start on 16 bytes.
#include "look_back.cuh"
#define THREADS 256
#define LOADS 8

__global__ void __launch_bounds__(THREADS) wide_pass(const int* x, Word* board, int* out, int n) {
    __shared__ int before;
    int tile = take_ticket(board), lane = threadIdx.x % 32;
    // A warp has LOADS runs of 128 elements in a row, and a lane has four elements of each run.
    int first = (tile * THREADS + threadIdx.x - lane) * 4 * LOADS + 4 * lane;
    bool is_whole = tile < n / (4 * LOADS * THREADS);

    int4 v[LOADS];
    auto at = [&](int i) { return i < n ? x[i] : 0; };
#pragma unroll
    for (int run = 0; run < LOADS; ++run) {  // all the loads set off before any is used
        int i = first + 128 * run;
        v[run] = is_whole ? *(const int4*)&x[i] : make_int4(at(i), at(i + 1), at(i + 2), at(i + 3));
    }
    int carry = 0;  // the sum of the warp's earlier runs
#pragma unroll
    for (int run = 0; run < LOADS; ++run) {
        int4& a = v[run];
        int own = a.x + a.y + a.z + a.w, sum = carry + warp_scan(own);
        a.x += sum - own, a.y += a.x, a.z += a.y, a.w += a.z;
        carry = __shfl_sync(0xffffffff, sum, 31);
    }
    int through_warp = block_scan(lane == 0 ? carry : 0);
    if (threadIdx.x >= THREADS - 32) {
        int found = look_back(board, tile, through_warp);
        if (lane == 0) before = found;
    }
    __syncthreads();

    int offset = before + through_warp - carry;
    auto put = [&](int i, int value) { if (i < n) out[i] = value; };
#pragma unroll
    for (int run = 0; run < LOADS; ++run) {
        int i = first + 128 * run;
        int4 a = {v[run].x + offset, v[run].y + offset, v[run].z + offset, v[run].w + offset};
        if (is_whole) *(int4*)&out[i] = a;
        else put(i, a.x), put(i + 1, a.y), put(i + 2, a.z), put(i + 3, a.w);
    }
}
