// Hopper's own instructions, each wrapped in a small function. CUDA C++ has no words for most of
// them, so they are written in PTX with `asm`: %0, %1, ... stand for the values listed after it.
#pragma once
#include <cuda_fp16.h>

// PTX names a place in shared memory by a 32-bit offset, not by a pointer.
__device__ inline unsigned offset_of(const void* place) { return __cvta_generic_to_shared(place); }

// The block's dynamic shared memory, as one struct. The launch must give 1024 bytes to spare.
template <class Layout>
__device__ Layout& shared_memory() {
    extern __shared__ char bytes[];
    return *(Layout*)(bytes + -offset_of(bytes) % 1024);  // a swizzle repeats every 1024 bytes
}

// ---- Barriers that count bytes ----

// A round ends when enough threads have arrived and all the bytes they expect have landed.
struct Barrier {
    unsigned long long state;

    // One thread calls this, and then all meet at an ordinary barrier.
    __device__ void init(int arrivals) {
        asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(offset_of(this)), "r"(arrivals));
        asm volatile("fence.proxy.async;" ::: "memory");  // so that the copy engine sees it
    }
    __device__ void arrive() {
        asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(offset_of(this)) : "memory");
    }
    __device__ void arrive_and_expect(int bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                     ::"r"(offset_of(this)), "r"(bytes) : "memory");
    }
    // Arrive at the same barrier of another block in our cluster.
    __device__ void arrive_in(int block) {
        asm volatile("{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;"
                     "  mbarrier.arrive.shared::cluster.b64 _, [there]; }"
                     ::"r"(offset_of(this)), "r"(block) : "memory");
    }
    // The hardware knows only whether a round is odd or even. Round -1 has ended from the start.
    __device__ bool has_ended(int round) {
        int ended;
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2;"
                     "  selp.b32 %0, 1, 0, p; }"
                     : "=r"(ended) : "r"(offset_of(this)), "r"(round & 1) : "memory");
        return ended;
    }
    // A miscounted barrier never opens. After some seconds we stop the kernel, and not the GPU.
    __device__ void wait(int round) {
        if (has_ended(round)) return;
        for (long long began = clock64(); !has_ended(round);) {
            if (clock64() - began > 1LL << 33) __trap();
        }
    }
};

// ---- The copy engine, TMA ----

// Made by lab.tensor_map: a matrix's address and shape, and the size of the box that is copied.
struct alignas(64) TensorMap { unsigned long long opaque[16]; };

// Start to copy the box whose corner is (row, col). Its bytes count towards `barrier`.
__device__ inline void tma_load(void* to, const TensorMap& map, int row, int col,
                                Barrier& barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3}], [%4];"
                 ::"r"(offset_of(to)), "l"(&map), "r"(col), "r"(row), "r"(offset_of(&barrier))
                 : "memory");
}

// The same, delivered to both blocks of a cluster of two, and counted at the barrier of each.
__device__ inline void tma_load_for_both(void* to, const TensorMap& map, int row, int col,
                                         Barrier& barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;"
                 ::"r"(offset_of(to)), "l"(&map), "r"(col), "r"(row), "r"(offset_of(&barrier)),
                 "h"((short)0b11) : "memory");
}

// Each thread that wrote a box calls this before the barrier that comes before tma_store.
__device__ inline void show_to_tma() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Start to copy a box out. Whatever hangs over the matrix's edge is dropped.
__device__ inline void tma_store(const TensorMap& map, int row, int col, const void* from) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 "cp.async.bulk.commit_group;"
                 ::"l"(&map), "r"(col), "r"(row), "r"(offset_of(from)) : "memory");
}

// Wait until all but the last PENDING of this thread's stores have read their boxes.
template <int PENDING>
__device__ void tma_store_wait() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

// __syncthreads for every block of a cluster.
__device__ inline void sync_cluster() {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// ---- Products by a warpgroup, wgmma ----

// 64 x 64 halves, as TMA leaves them with its 128-byte swizzle: in row r, the 16-byte piece p
// lies in place p ^ (r % 8). Like padding, that spreads a column over all the banks.
struct Box { half at[64][64]; };

// A descriptor tells the tensor cores where an operand lies. Its sizes are in units of 16 bytes.
__device__ inline unsigned long long descriptor(const half* corner) {
    unsigned long long start = offset_of(corner) % (1 << 18) / 16;
    unsigned long long to_next_box = sizeof(Box) / 16;  // 64 columns further on; only B goes so far
    unsigned long long to_next_8_rows = 8 * sizeof(Box::at[0]) / 16;
    unsigned long long swizzle_128 = 1;
    return start | to_next_box << 16 | to_next_8_rows << 32 | swizzle_128 << 62;
}

// The instruction names each of a thread's 128 sums, and only a macro can spell out such a list.
#define SUMS_4(i) "+f"(sum[i]), "+f"(sum[i + 1]), "+f"(sum[i + 2]), "+f"(sum[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define SUMS_64(i) SUMS_16(i), SUMS_16(i + 16), SUMS_16(i + 32), SUMS_16(i + 48)
#define TEN(n) "%" #n "0,%" #n "1,%" #n "2,%" #n "3,%" #n "4," \
               "%" #n "5,%" #n "6,%" #n "7,%" #n "8,%" #n "9,"

// Four warps together start sum += a @ b, where a is 64 x 64 and b is 64 x 256.
__device__ inline void wgmma_start(float (&sum)[128], const Box& a, const Box (&b)[4]) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");  // earlier writes to `sum` are done
    #pragma unroll
    for (int k = 0; k < 64; k += 16) {
        asm volatile("wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16 {"
                     TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) TEN(6) TEN(7) TEN(8) TEN(9) TEN(10)
                     TEN(11) "%120,%121,%122,%123,%124,%125,%126,%127}, %128, %129,"
                     "1, 1, 1,"  // add to the sums, and negate neither a nor b
                     "0, 1;"     // k runs along a's rows, but down b's columns
                     : SUMS_64(0), SUMS_64(64)
                     : "l"(descriptor(&a.at[0][k])), "l"(descriptor(&b[0].at[k][0])));
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Wait until all but the last PENDING of this warp's products have finished.
template <int PENDING>
__device__ void wgmma_wait(float (&sum)[128]) {
    asm volatile("wgmma.wait_group.sync.aligned %128;"
                 : SUMS_64(0), SUMS_64(64) : "n"(PENDING) : "memory");
}

// A warp has 16 rows of the sums, and sum[i] and sum[i + 1] are neighbours in one, for even i.
__device__ inline int row_of_sum(int i) { return threadIdx.x % 32 / 4 + i / 2 % 2 * 8; }
__device__ inline int col_of_sum(int i) { return threadIdx.x % 4 * 2 + i / 4 * 8; }

// Round a warp's 16 x 256 sums, and store those that lie inside C. N is even.
__device__ inline void store_sums(float (&sum)[128], half* C, int M, int N, int top, int left) {
    #pragma unroll
    for (int i = 0; i < 128; i += 2) {
        int row = top + row_of_sum(i), col = left + col_of_sum(i);
        if (row < M && col < N) {
            *(half2*)&C[(size_t)row * N + col] = __floats2half2_rn(sum[i], sum[i + 1]);
        }
    }
}
