// Small kernels, each of which keeps one part of a GPU as busy as it can be, and the rest idle.
//
// A compiler deletes work whose result is not used, and folds work whose inputs it knows. So the
// inputs come as arguments, and every result goes to `keep`.
#include <cuda_fp16.h>
#include <mma.h>

constexpr int CHAINS = 8;     // independent results in flight in a thread, to hide latency
constexpr int STEPS = 256;    // instructions in a turn of a loop, so that the loop's own are few
constexpr int LOADS = 32;     // the same, where the instructions are loads that hit
constexpr int ACCESSES = 8;   // the same, where they go beyond the multiprocessor
constexpr int PRODUCTS = 16;  // the same, where they are 16 x 16 x 16 products

// A store that never happens, though the compiler cannot know that.
template <class T>
__device__ void keep(T result, float* out) {
    if (result == T(123456789)) *out = float(result);
}

// ---- Arithmetic. Many warps with many chains show a rate; one warp with one chain, a latency.

template <int COUNT, class T, class Step>
__device__ void run_chains(float* out, int turns, Step step) {
    T x[COUNT];
    for (int i = 0; i < COUNT; ++i) x[i] = T(threadIdx.x + i * turns);
#pragma unroll 1
    for (int turn = 0; turn < turns; ++turn)
#pragma unroll
        for (int i = 0; i < STEPS; ++i)
            x[i % COUNT] = step(x[i % COUNT], x[(i + 3) % COUNT], x[(i + 4) % COUNT]);
    for (int i = 1; i < COUNT; ++i) x[0] += x[i];
    keep(x[0], out);
}

__device__ float power_of_two(float x) {  // exp2f, less its care for tiny results
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

__global__ void float32_fma(float* out, int turns, float a) {
    run_chains<CHAINS, float>(out, turns, [=](float x, float, float) { return fmaf(x, a, a); });
}

__global__ void float64_fma(float* out, int turns, float a) {
    run_chains<CHAINS, double>(out, turns, [b = double(a)](double x, double, double) {
        return fma(x, b, b);
    });
}

__global__ void half2_fma(float* out, int turns, float a) {
    unsigned pair = __float_as_uint(a);
    run_chains<CHAINS, unsigned>(out, turns, [=](unsigned x, unsigned, unsigned) {
        asm("fma.rn.f16x2 %0, %0, %1, %1;" : "+r"(x) : "r"(pair));
        return x;
    });
}

// One instruction can do any logic on three inputs, so with fewer, two steps would become one.
__global__ void integer_logic(float* out, int turns, float) {
    run_chains<CHAINS, unsigned>(out, turns, [](unsigned x, unsigned y, unsigned z) {
        asm("lop3.b32 %0, %0, %1, %2, 0x78;" : "+r"(x) : "r"(y), "r"(z));  // x ^ (y & z)
        return x;
    });
}

__global__ void integer_multiply(float* out, int turns, float) {
    run_chains<CHAINS, unsigned>(out, turns, [=](unsigned x, unsigned, unsigned) {
        return x * x + turns;
    });
}

__global__ void special_function(float* out, int turns, float) {
    run_chains<CHAINS, float>(out, turns, [](float x, float, float) { return power_of_two(x); });
}

__global__ void float_to_int(float* out, int turns, float) {
    run_chains<CHAINS, int>(out, turns, [](int x, int, int) { return int(__int_as_float(x)); });
}

__global__ void int_to_float(float* out, int turns, float) {
    run_chains<CHAINS, int>(out, turns, [](int x, int, int) { return __float_as_int(float(x)); });
}

// Two conversions a step. A bit changes between them, or they would cancel.
__global__ void float64_conversion(float* out, int turns, float) {
    run_chains<CHAINS, float>(out, turns, [](float x, float, float) {
        return float(__longlong_as_double(__double_as_longlong(double(x)) ^ 1));
    });
}

__global__ void shuffle(float* out, int turns, float) {
    run_chains<CHAINS, int>(out, turns, [](int x, int, int) { return __shfl_down_sync(~0u, x, 1); });
}

__global__ void float32_chain(float* out, int turns, float a) {
    run_chains<1, float>(out, turns, [=](float x, float, float) { return fmaf(x, a, a); });
}

__global__ void float64_chain(float* out, int turns, float a) {
    run_chains<1, double>(out, turns, [b = double(a)](double x, double, double) {
        return fma(x, b, b);
    });
}

__global__ void special_chain(float* out, int turns, float) {
    run_chains<1, float>(out, turns, [](float x, float, float) { return power_of_two(x); });
}

__global__ void shuffle_chain(float* out, int turns, float) {
    run_chains<1, int>(out, turns, [](int x, int, int) { return __shfl_down_sync(~0u, x, 1); });
}

__global__ void barriers(float*, int turns, float) {
#pragma unroll 1
    for (int turn = 0; turn < turns; ++turn)
#pragma unroll
        for (int i = 0; i < STEPS; ++i) __syncthreads();
}

// Arithmetic for a given number of cycles, so that the time it takes gives the clock's rate.
__global__ void busy(float* out, long long cycles, float a) {
    long long start = clock64();
    float x = threadIdx.x;
    while (clock64() - start < cycles)
#pragma unroll
        for (int i = 0; i < STEPS; ++i) x = fmaf(x, a, a);
    keep(x, out);
}

template <int COUNT>
__device__ void run_products(float* out, int turns, float value) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    fragment<matrix_b, 16, 16, 16, half, col_major> b;
    fragment<accumulator, 16, 16, 16, float> sums[COUNT];
    fill_fragment(a, __float2half(value));
    fill_fragment(b, __float2half(-value));
    for (int i = 0; i < COUNT; ++i)  // all different, so that no product can stand for another
        for (int j = 0; j < sums[i].num_elements; ++j) sums[i].x[j] = value + 8 * i + j;
#pragma unroll 1
    for (int turn = 0; turn < turns; ++turn)
#pragma unroll
        for (int i = 0; i < PRODUCTS; ++i) mma_sync(sums[i % COUNT], a, b, sums[i % COUNT]);
    float total = 0;
    for (int i = 0; i < COUNT; ++i)
        for (int j = 0; j < sums[i].num_elements; ++j) total += sums[i].x[j];
    keep(total, out);
}

__global__ void tensor_products(float* out, int turns, float a) { run_products<4>(out, turns, a); }
__global__ void tensor_chain(float* out, int turns, float a) { run_products<1>(out, turns, a); }

// ---- Shared memory and L1. Addresses change from turn to turn, so no load can leave its loop.

__global__ void shared_loads(float* out, int turns, float a) {
    __shared__ float data[2 * LOADS * 32];
    for (int i = threadIdx.x; i < 2 * LOADS * 32; i += blockDim.x) data[i] = a;
    __syncthreads();
    float sum = 0;
#pragma unroll 1
    for (int turn = 0; turn < turns; ++turn) {
        const float* mine = data + (turn & 1) * LOADS * 32 + threadIdx.x % 32;
#pragma unroll
        for (int i = 0; i < LOADS; ++i) sum += mine[32 * i];
    }
    keep(sum, out);
}

// All the lanes of a warp read the same 16 bytes, as they do along a row of a tile.
__global__ void shared_broadcasts(float* out, int turns, float) {
    __shared__ uint4 data[2 * LOADS + 32];
    if (threadIdx.x < 2 * LOADS + 32) data[threadIdx.x] = make_uint4(turns, 1, 2, 3);
    __syncthreads();
    unsigned sum = 0;
#pragma unroll 1
    for (int turn = 0; turn < turns; ++turn) {
        const uint4* ours = data + (turn & 1) * LOADS + threadIdx.x / 32;
#pragma unroll
        for (int i = 0; i < LOADS; ++i) {
            uint4 four = ours[i];
            sum ^= four.x ^ four.y ^ four.z ^ four.w;
        }
    }
    keep(sum, out);
}

// A stride of 1 is coalesced. One of 33 puts each lane in its own line and its own bank.
__global__ void l1_loads(const float* data, float* out, int turns, int stride) {
    float sum = 0;
#pragma unroll 1
    for (int turn = 0; turn < turns; ++turn) {
        const float* mine = data + (turn & 1) * LOADS * 32 + threadIdx.x % 32 * stride;
#pragma unroll
        for (int i = 0; i < LOADS; ++i) sum += mine[32 * i];
    }
    keep(sum, out);
}

// A stride of 1 has no conflicts, and one of 0 puts the whole block on one address.
template <class T>
__device__ void add_in_shared(float* out, int turns, int stride, T value) {
    __shared__ T sums[256];
    sums[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll 1
    for (int turn = 0; turn < turns; ++turn)
#pragma unroll
        for (int i = 0; i < ACCESSES; ++i) atomicAdd(&sums[threadIdx.x * stride], value);
    __syncthreads();
    keep(sums[threadIdx.x], out);
}

__global__ void shared_int_atomics(float* out, int turns, int stride) {
    add_in_shared(out, turns, stride, turns);
}

__global__ void shared_increments(float* out, int turns, int stride) {
    add_in_shared(out, turns, stride, 1);  // newer GPUs have an instruction for adding just 1
}

__global__ void shared_float_atomics(float* out, int turns, int stride) {
    add_in_shared(out, turns, stride, turns % 2 + 0.5f);
}

// ---- L2 and DRAM. The launch makes accesses 0, 1, 2..., and access i is to element i * stride of
// an array whose length is a power of two, round and round. That length decides which memory works.

template <class Access>
__device__ void visit(int turns, unsigned stride, unsigned length, Access access) {
    unsigned first = blockIdx.x * turns * ACCESSES * blockDim.x + threadIdx.x;
#pragma unroll 1
    for (int turn = 0; turn < turns; ++turn, first += ACCESSES * blockDim.x)
#pragma unroll
        for (int i = 0; i < ACCESSES; ++i) access((first + i * blockDim.x) * stride & (length - 1));
}

// `__ldcg` loads through L2 alone, and leaves nothing in L1.
__global__ void read_wide(float4* data, float* out, int turns, unsigned stride, unsigned length) {
    float sum = 0;
    visit(turns, stride, length, [&](unsigned i) {
        float4 four = __ldcg(&data[i]);
        sum += (four.x + four.y) + (four.z + four.w);
    });
    keep(sum, out);
}

__global__ void read_floats(float* data, float* out, int turns, unsigned stride, unsigned length) {
    float sum = 0;
    visit(turns, stride, length, [&](unsigned i) { sum += __ldcg(&data[i]); });
    keep(sum, out);
}

__global__ void write_wide(float4* data, float*, int turns, unsigned stride, unsigned length) {
    visit(turns, stride, length, [&](unsigned i) { data[i] = make_float4(i, 1, 2, 3); });
}

__global__ void write_floats(float* data, float*, int turns, unsigned stride, unsigned length) {
    visit(turns, stride, length, [&](unsigned i) { data[i] = i; });
}

__global__ void add_floats(float* data, float*, int turns, unsigned stride, unsigned length) {
    visit(turns, stride, length, [&](unsigned i) { atomicAdd(&data[i], 1.0f); });
}

__global__ void add_ints(int* data, float*, int turns, unsigned stride, unsigned length) {
    visit(turns, stride, length, [&](unsigned i) { atomicAdd(&data[i], 1); });
}

// From the first half of the array to the second, 16 bytes a thread.
__global__ void copy_half(float4* data, unsigned half_length) {
    unsigned i = (blockIdx.x * blockDim.x + threadIdx.x) & (half_length - 1);
    data[half_length + i] = data[i];
}

// ---- The latency of a load: each one's result is the next one's index.

__global__ void link(unsigned* next, unsigned hop, unsigned length) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < length) next[i] = (i + hop) & (length - 1);
}

// A launch goes on from where the last one stopped, so as not to find its path in a cache.
template <class Load>
__device__ void chase(unsigned* place, int turns, Load load) {
    unsigned i = *place;
#pragma unroll 1
    for (int turn = 0; turn < turns; ++turn)
#pragma unroll
        for (int step = 0; step < LOADS; ++step) i = load(i);
    *place = i;
}

__global__ void chase_in_l1(const unsigned* next, unsigned* place, int turns) {
    chase(place, turns, [=](unsigned i) { return next[i]; });
}

__global__ void chase_past_l1(const unsigned* next, unsigned* place, int turns) {
    chase(place, turns, [=](unsigned i) { return __ldcg(&next[i]); });
}

__global__ void chase_in_shared(const unsigned* next, unsigned* place, int turns) {
    __shared__ unsigned copy[1024];
    for (int i = 0; i < 1024; ++i) copy[i] = next[i];
    chase(place, turns, [&](unsigned i) { return copy[i]; });
}

// ---- What it costs to start a launch, a block and a warp.

__global__ void nothing() {}
