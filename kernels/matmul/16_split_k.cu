// Few tiles can still make many warps: each of a block's SLICES takes some of every phase's k.
// Launch: blocks of THREADS threads with SHARED_BYTES, in a grid of the BM x BN tiles of C by the
// parts of K. With several parts, C has room for a result from each; then launch add_parts.
#define T float
#define BM 32
#define BN 32
#define BK 64
#define TM 4
#define TN 4
#define SLICES 4
#define BLOCKS 2   // that we want to fit on a multiprocessor together
#define WIDTH_A 4  // elements to a load; it must be 1 unless every row starts on 16 bytes
#define WIDTH_B 4
#define LAYOUT_A PLAIN
#define LAYOUT_B PLAIN
constexpr int DOWN = BM / TM, ACROSS = BN / TN;  // the threads of one slice
constexpr int THREADS = DOWN * ACROSS * SLICES, DEPTH = BK / SLICES;
static_assert(TM % 4 == 0 && TN % 4 == 0 && DEPTH % 4 == 0, "threads work in fours");
static_assert(DOWN % 2 == 0 && ACROSS % 2 == 0, "a slice is made of squares of 2 x 2 threads");
#include "operands.cuh"
using Four = Run<T, 4>;

using FromA = OperandA<LAYOUT_A, WIDTH_A>;
using FromB = OperandB<LAYOUT_B, WIDTH_B>;

// A tile with a row for each k. A gap after every fourth spreads a transposing store over banks.
template <class From>
struct Tile {
    static constexpr int SIDE = From::ROWS * From::COLS / BK, GAP = BK < 32 ? 128 / BK : 4;
    alignas(16) T at[BK * SIDE + BK / 4 * GAP];

    static constexpr unsigned row(unsigned k) { return k * SIDE + k / 4 * GAP; }
    static constexpr unsigned place(unsigned y, unsigned x) {  // of an element as it lay in memory
        return From::ALONG ? row(x) + y : row(y) + x;
    }
    __device__ void stash(unsigned first, const typename From::Piece (&next)[From::RUNS]) {
        if (!From::has_runs()) return;
        #pragma unroll
        for (int i = 0; i < From::RUNS; ++i) {
            T* to = &at[first] + place(From::down(i), From::right(i));
            if constexpr (From::ALONG) for (T value : next[i].at) *to = value, to += SIDE;
            else *(typename From::Piece*)to = next[i];
        }
    }
};

union Shared {
    struct { Tile<FromA> a; Tile<FromB> b; } tiles[2];
    Four sums[SLICES][4 * DOWN][BN / 4 + 1];
};
constexpr int SHARED_BYTES = sizeof(Shared);

__global__ void __launch_bounds__(THREADS, BLOCKS)
split_k(const T* A, const T* B, T* C, int M, int N, int K) {
    extern __shared__ Shared memory[];
    Shared& shared = memory[0];
    Share share = share_of(M, N, K);
    unsigned t = threadIdx.x, slice = t / (DOWN * ACROSS), square = t % (DOWN * ACROSS) / 4;
    // Lanes that stand in squares share addresses in pairs, which halves a wide load's wavefronts.
    int y = square / (ACROSS / 2) * 2 + t / 2 % 2, x = square % (ACROSS / 2) * 2 + t % 2;

    FromA from_a(A, M, K, share.top, share);
    FromB from_b(B, N, K, share.left, share);
    FromA::Piece next_a[FromA::RUNS];
    FromB::Piece next_b[FromB::RUNS];
    from_a.fetch(next_a), from_b.fetch(next_b);

    unsigned to_a = kept(Tile<FromA>::place(FromA::row(0), FromA::col(0)));
    unsigned to_b = kept(Tile<FromB>::place(FromB::row(0), FromB::col(0)));
    unsigned our_a = kept(Tile<FromA>::row(slice * DEPTH) + 4 * y);
    unsigned our_b = kept(Tile<FromB>::row(slice * DEPTH) + 4 * x);

    T sum[TM][TN] = {};
    for (int start = share.begin, side = 0; start < share.end; start += BK, side ^= 1) {
        auto& tiles = shared.tiles[side];
        tiles.a.stash(to_a, next_a), tiles.b.stash(to_b, next_b);
        from_a.fetch(next_a), from_b.fetch(next_b);
        __syncthreads();

        #pragma unroll
        for (int k = 0; k < DEPTH; ++k) {  // only our slice's share of the phase
            const T* row_a = &tiles.a.at[our_a] + tiles.a.row(k);
            const T* row_b = &tiles.b.at[our_b] + tiles.b.row(k);
            Four a[TM / 4], b[TN / 4];
            for (int i = 0; i < TM / 4; ++i) a[i] = ((const Four*)row_a)[i * DOWN];
            for (int j = 0; j < TN / 4; ++j) b[j] = ((const Four*)row_b)[j * ACROSS];
            #pragma unroll
            for (int step = 0; step < TM * TN; ++step) {
                int i = step / TN, j = i % 2 ? TN - 1 - step % TN : step % TN;  // to and fro
                sum[i][j] += a[i / 4].at[i % 4] * b[j / 4].at[j % 4];
            }
        }
    }

    // The slices add up their sums through shared memory, four of each thread's rows at a time.
    C = result_of(C, M, N);
    bool is_aligned = N % 4 == 0 && (size_t)C % 16 == 0;
    #pragma unroll
    for (int first = 0; first < TM; first += 4) {
        __syncthreads();  // the sums go where the tiles, or the sums before them, were
        for (int i = 0; i < 4; ++i) {
            for (int j = 0; j < TN; j += 4) {
                T* s = &sum[first + i][j];  // adding 0 frees the compiler's choice of registers
                Four copy = {s[0] + 0, s[1] + 0, s[2] + 0, s[3] + 0};
                shared.sums[slice][4 * y + i][j / 4 * ACROSS + x] = copy;
            }
        }
        __syncthreads();
        if (SLICES == 1 && !is_aligned) {  // nothing to add, so take floats singly, to coalesce
            for (unsigned slot = t; slot < 4 * DOWN * BN; slot += THREADS) {
                int row = share.top + first * DOWN + slot / BN, col = share.left + slot % BN;
                T total = ((const T*)shared.sums[0][slot / BN])[slot % BN];
                if (row < M && col < N) C[(size_t)row * N + col] = total;
            }
            continue;
        }
        for (unsigned slot = t; slot < DOWN * BN; slot += THREADS) {
            Four total = {};
            for (int s = 0; s < SLICES; ++s) {
                Four part = shared.sums[s][slot / (BN / 4)][slot % (BN / 4)];
                for (int w = 0; w < 4; ++w) total.at[w] += part.at[w];
            }
            int row = share.top + first * DOWN + slot / (BN / 4);
            int col = share.left + slot % (BN / 4) * 4;
            if (row < M && col < N) {
                T* to = &C[(size_t)row * N + col];
                if (is_aligned) *(Four*)to = total;
                else for (int w = 0; w < 4; ++w) if (col + w < N) to[w] = total.at[w];
            }
        }
    }
}
