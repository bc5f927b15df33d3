// One block's work on one tile of C, with as few instructions as we can manage beside the sums.
// Define first: T, BM, BN, BK, TM, TN, WIDTH, BY_COLUMNS and UNROLL, as in pipelined.cu.
#pragma once
constexpr int THREADS = (BM / TM) * (BN / TN), WM = 4 * TM, WN = 8 * TN;
constexpr int FROM_A = BM * BK / WIDTH / THREADS, FROM_B = BK * BN / WIDTH / THREADS;
static_assert(TM % 4 == 0 && TN % 4 == 0 && BK % 4 == 0, "TM, TN and BK must be multiples of 4");
static_assert(WIDTH == 1 || WIDTH == 4, "a load takes one element or four");
static_assert(BM % WM == 0 && BN % WN == 0, "the warps' tiles must fill the block's tile");
static_assert(THREADS % BK == 0 && FROM_A * WIDTH * THREADS == BM * BK
              && FROM_B * WIDTH * THREADS == BK * BN, "the threads must share the loads evenly");

// Neighbours that move together, like a float4 but of any type.
template <int COUNT> struct alignas(COUNT == 4 ? 16 : sizeof(T)) Run { T at[COUNT]; };

// Where a thread's i-th row and its j-th column lie in the block's tile.
__device__ inline int y(int i) {
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    return warp / (BN / WN) * WM + i / 4 * 16 + lane / 8 * 4 + i % 4;
}
__device__ inline int x(int j) {
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    return warp % (BN / WN) * WN + j / 4 * 32 + lane % 8 * 4 + j % 4;
}

// Tiles are numbered down bands of 8 rows, so that those which run together share the L2 cache.
__device__ inline int2 corner_of(int tile, int M, int N) {
    int down = (M - 1) / BM + 1, across = (N - 1) / BN + 1;
    int first = tile / across / 8 * 8, inside = tile - first * across;
    int height = min(8, down - first);
    return {(first + inside % height) * BM, inside / height * BN};
}

// Add some phases to the sums, from k = start on. A start below 0 makes the first phase short.
__device__ __forceinline__ void multiply_tile(
        T (&sum)[TM][TN], const T* __restrict__ A, const T* __restrict__ B, int M, int N, int K,
        int top, int left, int start, int phases) {
    struct alignas(16) Step { T a[BM + 4], b[BN]; };  // all that one k needs
    __shared__ Step tiles[2][BK];
    int t = threadIdx.x, a_k = t % (BK / WIDTH) * WIDTH, b_k = t / (THREADS / BK);
    auto a_m = [&](int i) { return t / (BK / WIDTH) + i * (THREADS * WIDTH / BK); };
    auto b_n = [&](int i) { return (t % (THREADS / BK) + i * (THREADS / BK)) * WIDTH; };

    // All the guards are here. Beyond the edge we load the edge again, for sums that no one stores.
    Run<WIDTH> next_a[FROM_A] = {}, next_b[FROM_B] = {};
    const T *from_a[FROM_A], *from_b[FROM_B];
    for (int i = 0; i < FROM_A; ++i) {
        from_a[i] = A + (long long)min(top + a_m(i), M - 1) * K + start + a_k;
        if (start + a_k >= 0) next_a[i] = *(const Run<WIDTH>*)from_a[i];
    }
    for (int i = 0; i < FROM_B; ++i) {
        from_b[i] = B + (long long)(start + b_k) * N + min(left + b_n(i), N - WIDTH);
        if (start + b_k >= 0) next_b[i] = *(const Run<WIDTH>*)from_b[i];
    }
    auto fetch = [&] {  // from global memory to registers
        for (int i = 0; i < FROM_A; ++i) next_a[i] = *(const Run<WIDTH>*)(from_a[i] += BK);
        for (int i = 0; i < FROM_B; ++i) {
            next_b[i] = *(const Run<WIDTH>*)(from_b[i] += (long long)BK * N);
        }
    };
    auto stash_a = [&](int side) {  // from those registers to shared memory
        for (int i = 0; i < FROM_A; ++i) {
            for (int w = 0; w < WIDTH; ++w) tiles[side][a_k + w].a[a_m(i)] = next_a[i].at[w];
        }
    };
    auto stash_b = [&](int side) {
        for (int i = 0; i < FROM_B; ++i) *(Run<WIDTH>*)&tiles[side][b_k].b[b_n(i)] = next_b[i];
    };

    Run<4> a[2][TM / 4], b[2][TN / 4];  // two sets: we read one while we multiply the other
    auto read = [&](int set, int side, int k) {
        for (int j = 0; j < TN; j += 4) b[set][j / 4] = *(Run<4>*)&tiles[side][k].b[x(j)];
        for (int i = 0; i < TM; i += 4) a[set][i / 4] = *(Run<4>*)&tiles[side][k].a[y(i)];
    };
    auto multiply = [&](int set) {  // serpentine, so each product shares a factor with the last
        constexpr int LENGTH = BY_COLUMNS ? TM : TN;
        #pragma unroll
        for (int step = 0; step < TM * TN; ++step) {
            int line = step / LENGTH, along = line % 2 ? LENGTH - 1 - step % LENGTH : step % LENGTH;
            int i = BY_COLUMNS ? along : line, j = BY_COLUMNS ? line : along;
            sum[i][j] += a[set][i / 4].at[i % 4] * b[set][j / 4].at[j % 4];
        }
    };

    stash_a(0), stash_b(0);
    __syncthreads();
    read(0, 0, 0);
    constexpr int TURNS = UNROLL;  // a pragma does not see a macro
    #pragma unroll 1
    for (int side = 0; phases > 0; --phases, side ^= 1) {
        if (phases > 1) fetch();
        #pragma unroll TURNS
        for (int k = 0; k < BK - 2; k += 2) {
            read(1, side, k + 1), multiply(0);
            read(0, side, k + 2), multiply(1);
        }
        stash_a(side ^ 1);  // in two lots, since a burst of stores would hold up the arithmetic
        read(1, side, BK - 1), multiply(0);
        stash_b(side ^ 1);
        __syncthreads();
        read(0, side ^ 1, 0), multiply(1);  // the last products hide the wait for the new tiles
    }
}

// An FMA reads three registers. It runs at full rate only if one is left over from the FMA before
// it, and the other two lie in different banks of the register file. That is why `multiply` runs in
// serpentine order, and why the sums are copied below. On an H100, cp.async is no faster here than
// loading through registers, and a tile of A that is not transposed is a tenth slower.

// Store the sums that lie in the first rows and cols of a tile whose rows are `pitch` apart.
__device__ __forceinline__ void store_tile(T (&sum)[TM][TN], T* to, int rows, int cols, int pitch) {
    #pragma unroll
    for (int i = 0; i < TM; ++i) {
        for (int j = 0; j < TN; j += WIDTH) {
            Run<WIDTH> run;  // adding 0 makes a copy, so the sums need not be in adjacent registers
            for (int w = 0; w < WIDTH; ++w) run.at[w] = sum[i][j + w] + 0;
            if (y(i) < rows && x(j) < cols) *(Run<WIDTH>*)&to[(size_t)y(i) * pitch + x(j)] = run;
        }
    }
}
