// CSR with PIECE entries for each warp, whichever rows they belong to.
// Launch: clear_borders with a thread for each border; then blocks of 32 x WARPS, with a warp for
// each piece. Piece p has rows borders[p] to borders[p + 1], and may share those two with others.
#define PIECE 256
#define WARPS 4

__global__ void clear_borders(const int* borders, float* y, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) y[borders[i]] = 0;
}

__global__ void csr_pieces(const float* values, const int* cols, const int* starts,
                           const int* borders, const float* x, float* y, int entries) {
    __shared__ float products[WARPS][PIECE + PIECE / 32];
    // A spare word after every 32 keeps rows of 8, 16 or 32 entries out of each other's banks.
    auto product = [&](int k) -> float& { return products[threadIdx.y][k + k / 32u]; };
    int lane = threadIdx.x, piece = blockIdx.x * WARPS + threadIdx.y;
    int base = piece * PIECE, count = min(PIECE, entries - base);
    if (count <= 0) return;  // the whole warp leaves
    int first = borders[piece], last = borders[piece + 1];

    // Multiply. With no branch here, all of a lane's loads can be on their way at once.
#pragma unroll
    for (int k = 0; k < PIECE; k += 32) {
        int i = base + min(k + lane, count - 1);
        product(k + lane) = __ldcs(&values[i]) * __ldg(&x[__ldcs(&cols[i])]);
    }
    __syncwarp();

    // Add up the part of each row that lies in this piece, 32 rows at a time.
    for (int top = first; top <= last; top += 32) {
        int row = top + lane;
        int begin = row <= last ? max(starts[row] - base, 0) : 0;
        int end = row <= last ? min(starts[row + 1] - base, count) : 0;
        bool is_long = end - begin > 32;
        float sum = 0;
        if (!is_long) {  // a short row is its lane's own work
            for (int k = begin; k < end; ++k) sum += product(k);
        }
        for (unsigned todo = __ballot_sync(0xffffffff, is_long); todo; todo &= todo - 1) {
            int owner = __ffs(todo) - 1;  // the whole warp helps with each long row in turn
            int from = __shfl_sync(0xffffffff, begin, owner);
            int to = __shfl_sync(0xffffffff, end, owner);
            float part = 0;
            for (int k = from + lane; k < to; k += 32) part += product(k);
            for (int half = 16; half > 0; half /= 2) {
                part += __shfl_xor_sync(0xffffffff, part, half);
            }
            if (lane == owner) sum = part;
        }
        if (row == first || row == last) atomicAdd(&y[row], sum);
        else if (row < last) y[row] = sum;
    }
}
