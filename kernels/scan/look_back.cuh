// Decoupled look-back: a tile learns the sum of all earlier tiles while they are still running.
// The board starts as zeros. Its first word counts tickets, and then each tile has a word.
#include "scan.cuh"
using Word = unsigned long long;  // a state in the high half, and a sum in the low half
enum State { NOTHING, OWN_TOTAL, FULL_PREFIX };

// Tiles are dealt out as blocks start, so every earlier tile's block has started too.
__device__ inline int take_ticket(Word* board) {
    __shared__ int ticket;
    if (threadIdx.x == 0) ticket = atomicAdd(board, 1);
    __syncthreads();
    return ticket;
}

// One whole warp calls this, with the tile's total in every lane. All of them get the result.
__device__ inline int look_back(Word* board, int tile, int total) {
    volatile Word* words = board + 1;
    int lane = threadIdx.x % 32, before = 0;
    auto post = [&](Word state, unsigned sum) {
        if (lane == 0) atomicExch(board + 1 + tile, state << 32 | sum);
    };
    post(OWN_TOTAL, total);
    unsigned full = 0;  // a bit for each lane that found a full prefix
    for (int other = tile - 1 - lane; !full; other -= 32) {
        Word word = (Word)FULL_PREFIX << 32;  // before tile 0, the sum is zero
        do {
            if (other >= 0) word = words[other];
        } while (__any_sync(0xffffffff, word >> 32 == NOTHING));
        full = __ballot_sync(0xffffffff, word >> 32 == FULL_PREFIX);
        bool is_needed = !full || lane < __ffs(full);  // as far back as the nearest full prefix
        before += __shfl_sync(0xffffffff, warp_scan(is_needed ? (int)word : 0), 31);
    }
    post(FULL_PREFIX, before + total);
    return before;
}
