// The sums as the tensor cores leave them, and their way out to C.
#pragma once

template <class Element> struct SumOf { using Type = float; };
template <> struct SumOf<double> { using Type = double; };
template <class Element> using Sum = typename SumOf<Element>::Type;

// Round and store 16 rows of a warp's sums. Of each 8 columns, lane l has two neighbours in row
// l / 4, from column l % 4 * 2 on, and then the same two in the row 8 further down.
template <class In, int COUNT, class Out>
__device__ void store_rows(In (&sums)[COUNT], Out* C, int M, int N, int top, int left) {
    struct alignas(2 * sizeof(Out)) Pair { Out at[2]; };
    int lane = threadIdx.x % 32;
    bool is_easy = 2 * COUNT <= N - left && N % 4 == 0 && (size_t)C % 16 == 0;
    #pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
        int row = top + lane / 4 + 8 * lower;
        Out* ours = C + (size_t)row * N + left + lane % 4 * 2;
        auto pair = [&](int j) {
            return Pair{{Out(sums[4 * j + 2 * lower]), Out(sums[4 * j + 2 * lower + 1])}};
        };
        if (!is_easy) {
            #pragma unroll
            for (int i = 0; i < COUNT / 2; ++i) {
                int col = i / 2 * 8 + i % 2;
                Out value = sums[i / 2 * 4 + 2 * lower + i % 2];
                if (row < M && col < N - left - lane % 4 * 2) ours[col] = value;
            }
        } else if constexpr (sizeof(Out) == 2) {
            // Four pairs of halves fill only half a sector, so neighbouring lanes first swap one.
            bool is_odd = lane % 2;
            #pragma unroll
            for (int j = 0; j < COUNT / 4; j += 2) {
                Pair both[2] = {pair(j), pair(j + 1)};
                unsigned first = *(unsigned*)&both[0], second = *(unsigned*)&both[1];
                unsigned got = __shfl_xor_sync(0xffffffff, is_odd ? first : second, 1);
                uint2 four = {is_odd ? got : first, is_odd ? second : got};
                if (row < M) *(uint2*)&ours[8 * j + 6 * is_odd] = four;
            }
        } else if (row < M) {
            #pragma unroll
            for (int j = 0; j < COUNT / 4; ++j) *(Pair*)&ours[8 * j] = pair(j);
        }
    }
}
