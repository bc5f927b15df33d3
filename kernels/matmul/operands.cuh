// Which part of a product a block has, and where its tiles of A and B lie in global memory.
// Define first: T, BM, BN, BK and THREADS, all the sizes being powers of two.
// The grid has a block for each tile of C along x, for each part of K along y, and for each matrix
// of a stack along z.
#pragma once

enum Layout { PLAIN = 0, TRANSPOSED = 1, STACKED = 2 };  // the last two may be added together

// Neighbours that move together, like a float4 but of any type.
template <class Element, int COUNT>
struct alignas(COUNT * sizeof(Element) < 16 ? COUNT * sizeof(Element) : 16) Run {
    Element at[COUNT];
};

// Eight halves are moved as plain bits, or the compiler would take them apart.
template <int SIZE, int WIDTH> struct PieceOf { using Type = Run<T, WIDTH>; };
template <> struct PieceOf<2, 8> { using Type = int4; };

// Hide where a number came from, or the compiler would work it out again in every phase.
__device__ inline int kept(int value) {
    asm("mov.b32 %0, %0;" : "+r"(value));
    return value;
}

// The corner of a block's tile of C, and the values of k that it adds up.
struct Share { int top, left, begin, end; };

__device__ inline Share share_of(int M, int N, int K) {
    unsigned down = (M - 1) / BM + 1, across = (N - 1) / BN + 1;
    unsigned band = blockIdx.x / (16 * across), inside = blockIdx.x % (16 * across);
    unsigned height = min(16u, down - 16 * band);  // bands of 16 rows of tiles, for L2's sake
    int top = (16 * band + inside % height) * BM, left = inside / height * BN;
    int length = ((K - 1u) / BK / gridDim.y + 1) * BK, begin = blockIdx.y * length;
    return {top, left, begin, begin + min(length, K - begin)};
}

// Each part of K, and each matrix of a stack, has a result of its own.
template <class Out>
__device__ Out* result_of(Out* C, int M, int N) {
    return C + ((size_t)blockIdx.y * gridDim.z + blockIdx.z) * M * N;
}

// A thread's part in moving the tiles of A or B. In memory, k runs either along the rows, as in A,
// or down the columns, as in B, and transposing a matrix just turns the one kind into the other.
template <int SIDE, bool K_ALONG, bool IS_STACK, int WIDTH>
struct Operand {
    static constexpr bool ALONG = K_ALONG;
    static constexpr int ROWS = ALONG ? SIDE : BK, COLS = ALONG ? BK : SIDE;  // of a tile
    static constexpr int ACROSS = COLS / WIDTH, RUNS = (ROWS * ACROSS - 1) / THREADS + 1;
    using Piece = typename PieceOf<sizeof(T), WIDTH>::Type;

    // Where our i-th run lies in a tile, from our first. A small tile has none for some threads.
    static constexpr int down(int i) { return i * THREADS / ACROSS; }
    static constexpr int right(int i) { return i * THREADS % ACROSS * WIDTH; }
    __device__ static unsigned row(int i) { return threadIdx.x / ACROSS + down(i); }
    __device__ static unsigned col(int i) { return threadIdx.x % ACROSS * WIDTH + right(i); }
    __device__ static bool has_runs() { return ROWS * ACROSS >= THREADS || row(0) < ROWS; }

    const T* first;            // our first run of the coming phase,
    int rows_left, cols_left;  // and how far that is from the edges
    unsigned pitch;            // rows are a whole number of runs apart

    // `side` is M or N, and the block's tile begins at `corner` on it.
    __device__ Operand(const T* all, int side, int K, int corner, Share share) {
        int top = (ALONG ? corner : share.begin) + row(0);
        int left = (ALONG ? share.begin : corner) + col(0);
        pitch = kept(((ALONG ? K : side) + WIDTH - 1u) / WIDTH * WIDTH);
        size_t rows_before = IS_STACK ? (size_t)blockIdx.z * (ALONG ? side : K) : 0;
        first = all + (rows_before + top) * pitch + left;
        rows_left = kept(has_runs() ? (ALONG ? side : share.end) - top : 0);
        cols_left = kept((ALONG ? share.end : side) - left);
    }
    __device__ bool is_inside(int i) const { return down(i) < rows_left && right(i) < cols_left; }
    __device__ const Piece* address(int i) const {
        return (const Piece*)(first + (size_t)down(i) * pitch + right(i));
    }
    __device__ void advance() {
        if (ALONG) first += BK, cols_left -= BK;
        else first += (size_t)BK * pitch, rows_left -= BK;
    }

    // Load the coming phase's runs into registers, with zeros beyond the edge.
    __device__ void fetch(Piece (&next)[RUNS]) {
        #pragma unroll
        for (int i = 0; i < RUNS; ++i) {
            next[i] = {};
            if (is_inside(i)) next[i] = *address(i);
        }
        advance();
    }
};

template <int LAYOUT, int WIDTH>
using OperandA = Operand<BM, !(LAYOUT & TRANSPOSED), bool(LAYOUT & STACKED), WIDTH>;
template <int LAYOUT, int WIDTH>
using OperandB = Operand<BN, bool(LAYOUT & TRANSPOSED), bool(LAYOUT & STACKED), WIDTH>;
