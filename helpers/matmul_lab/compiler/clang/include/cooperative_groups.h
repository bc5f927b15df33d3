// Cooperative groups: the grid, a block, and its tiles of up to 32 threads.
#pragma once
#include <hide_macros.h>

namespace cooperative_groups {

struct thread_block {
    static __LAB void sync() { __syncthreads(); }
    static __LAB unsigned thread_rank() {
        return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    }
    static __LAB unsigned num_threads() { return blockDim.x * blockDim.y * blockDim.z; }
    static __LAB unsigned size() { return num_threads(); }
    static __LAB dim3 group_index() { return {blockIdx.x, blockIdx.y, blockIdx.z}; }
    static __LAB dim3 thread_index() { return {threadIdx.x, threadIdx.y, threadIdx.z}; }
    static __LAB dim3 dim_threads() { return {blockDim.x, blockDim.y, blockDim.z}; }
    static __LAB dim3 group_dim() { return dim_threads(); }
};

struct grid_group {
    static __LAB size_t num_blocks() { return (size_t)gridDim.x * gridDim.y * gridDim.z; }
    static __LAB size_t block_rank() {
        return ((size_t)blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    }
    static __LAB size_t num_threads() { return num_blocks() * thread_block::size(); }
    static __LAB size_t size() { return num_threads(); }
    static __LAB size_t thread_rank() { return block_rank() * thread_block::size() + thread_block::thread_rank(); }

    // One thread of each block counts its arrival, and waits for the next multiple of the blocks.
    static __LAB void sync() {
        __syncthreads();
        if (thread_block::thread_rank() == 0) {
            unsigned high, low, blocks = num_blocks(), seen;
            asm("mov.u32 %0, %%envreg1; mov.u32 %1, %%envreg2;" : "=r"(high), "=r"(low));
            unsigned* arrivals = (unsigned*)((size_t)high << 32 | low) + 1;
            __threadfence();
            unsigned awaited = (atomicAdd(arrivals, 1) / blocks + 1) * blocks;
            do asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(seen) : "l"(arrivals) : "memory");
            while (seen < awaited);
        }
        __syncthreads();
    }
};

template <unsigned SIZE, class Parent = void> struct thread_block_tile {
    static_assert(SIZE && SIZE <= 32 && !(SIZE & (SIZE - 1)), "a tile has 1, 2, 4, 8, 16 or 32 threads");
    unsigned __rank, __count;  // among the tiles of its parent

    static __LAB unsigned __first_lane() { return thread_block::thread_rank() % 32 / SIZE * SIZE; }
    static __LAB unsigned __mask() { return ~0u >> (32 - SIZE) << __first_lane(); }

    static __LAB void sync() { __syncwarp(__mask()); }
    static __LAB unsigned thread_rank() { return thread_block::thread_rank() % SIZE; }
    static __LAB constexpr unsigned num_threads() { return SIZE; }
    static __LAB constexpr unsigned size() { return SIZE; }
    __LAB unsigned meta_group_rank() const { return __rank; }
    __LAB unsigned meta_group_size() const { return __count; }

    template <class T> static __LAB T shfl(T x, int lane) { return __shfl_sync(__mask(), x, lane, SIZE); }
    template <class T> static __LAB T shfl_up(T x, int by) { return __shfl_up_sync(__mask(), x, by, SIZE); }
    template <class T> static __LAB T shfl_down(T x, int by) { return __shfl_down_sync(__mask(), x, by, SIZE); }
    template <class T> static __LAB T shfl_xor(T x, int bits) { return __shfl_xor_sync(__mask(), x, bits, SIZE); }
    static __LAB int any(int vote) { return __any_sync(__mask(), vote); }
    static __LAB int all(int vote) { return __all_sync(__mask(), vote); }
    static __LAB unsigned ballot(int vote) { return (__ballot_sync(__mask(), vote) & __mask()) >> __first_lane(); }
};

__LAB grid_group this_grid() { return {}; }
__LAB thread_block this_thread_block() { return {}; }
template <unsigned SIZE, class Parent> __LAB thread_block_tile<SIZE> tiled_partition(const Parent& parent) {
    return {parent.thread_rank() / SIZE, (parent.size() + SIZE - 1) / SIZE};
}
template <class Group> __LAB void sync(const Group& group) { group.sync(); }

}  // namespace cooperative_groups
#include <restore_macros.h>
