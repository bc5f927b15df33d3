"""Threads that wait for each other: flags, locks, and barriers of every kind."""

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.devices.simulator import SIMULATOR, Part
from matmul_lab.errors import MayNotEnd
from matmul_lab.launch.routing import diverted
from support import clean, edited, kernel, only_fault, traced

RELAY = """__global__ void f(volatile int* flags, int* data, int* out) {
    int me = blockIdx.x * blockDim.x + threadIdx.x, last = gridDim.x * blockDim.x - 1;
    if (me < last) while (!flags[me + 1]);
    data[me] = me;
    __threadfence();
    flags[me] = 1;
    if (me == 0) *out = data[last]; }"""


def relay(blocks, threads, *edits):
    count, out = blocks * threads, lab.empty(1, "i4")
    f = edited(RELAY, *edits)[blocks, threads]
    return traced(f, lab.zeros(count, "i4"), lab.empty(count, "i4"), out), out.get()[0]


@pytest.mark.parametrize(("blocks", "threads"), [(1, 5), (1, 70), (70, 1), (3, 33)])
def test_order_passes_down_a_chain_from_the_last_thread(blocks, threads):
    t, value = relay(blocks, threads)
    clean(t)
    assert value == blocks * threads - 1


def test_a_chain_needs_its_fences():
    only_fault(relay(3, 1, "__threadfence();", "")[0], "race", 7)


def test_a_flag_that_nobody_sets_is_a_deadlock():
    t, _ = relay(2, 2, "me < last", "me < last && me != 2", "flags[me] = 1", "flags[me] = me != 2")
    only_fault(t, "deadlock", 3, "block 0 and 1 more wait on line 3 for flags[1] to change from 0")


def test_a_wait_on_the_wrong_side_of_a_barrier():
    f = kernel("""__global__ void f(volatile int* flag) {
        if (threadIdx.x == 0) while (!*flag);
        __syncthreads();
        if (threadIdx.x == 1) *flag = 1; }""")
    t = traced(f[1, 64], lab.zeros(1, "i4"))
    only_fault(t, "deadlock", 2, "62 more wait on line 3 at __syncthreads()", "other side")


@pytest.mark.parametrize(
    ("loop", "kinds"),
    [
        ("for (int i = 0; i < 300 && !*flag; ++i);", []),
        ("for (auto t = clock64(); !*flag && clock64() - t < 1e9;);", []),
        ("for (float x = 1; x < 1e4 && !*flag; x *= 1.01f);", []),
        ("for (int ns = 8; !*flag; ns += ns < 256) __nanosleep(ns);", ["deadlock"]),
        ("for (auto t = clock64(); !*flag;) if (clock64() - t > 1e9) __trap();", ["deadlock"]),
        ("for (int n = 0; !*flag;) if (++n > 100000000) __trap();", ["deadlock"]),
        (
            "for (int all = 0; !all;) for (int i = 0; i < gridDim.x; ++i) all |= flag[i];",
            ["deadlock"],
        ),
        ("while (!__syncthreads_or(*flag));", ["deadlock"]),
    ],
)
def test_only_a_wait_that_cannot_give_up_is_a_deadlock(loop, kinds):
    f = kernel(f"__global__ void f(volatile int* flag) {{ {loop} }}")
    assert [fault.kind for fault in traced(f[1, 2], lab.zeros(1, "i4")).faults] == kinds


def test_one_thread_may_poll_for_its_block():
    f = kernel("""__global__ void f(volatile int* flag) { __shared__ int seen;
        if (blockIdx.x == gridDim.x - 2 && threadIdx.x == 0) *flag = 1;
        do { __syncthreads(); if (threadIdx.x == 0) seen = *flag; __syncthreads(); } while (!seen);
        }""")
    clean(traced(f[6, 512], lab.zeros(1, "i4")))


def test_a_lock_that_is_never_released():
    f = kernel("__global__ void f(int* lock) { while (atomicCAS(lock, 0, 1)); }")
    only_fault(traced(f[1, 3], lab.zeros(1, "i4")), "deadlock", 1, "the lock lock[0]", "release")


GRID = """#include <cooperative_groups.h>
__global__ void f(int* data, int* out) {
    auto grid = cooperative_groups::this_grid();
    int me = grid.thread_rank(), last = grid.size() - 1;
    for (int turn = 0; turn < 2; ++turn) {
        data[me] = me + turn;
        grid.sync();
        out[me] = data[last - me];
        grid.sync(); // again
    } }"""


def on_grid(blocks, threads, *edits):
    data, out = (lab.empty(blocks * threads, "i4") for _ in range(2))
    return traced(edited(GRID, *edits)[blocks, threads], data, out), out.get()


@pytest.mark.parametrize(("blocks", "threads"), [(3, 64), (40, 256)])
def test_a_grid_wide_barrier(blocks, threads):
    t, out = on_grid(blocks, threads)
    clean(t)
    assert (out == np.arange(blocks * threads, 0, -1)).all()
    only_fault(on_grid(blocks, threads, "grid.sync(); // again", "")[0], "race", 6)


def test_blocks_that_cannot_all_be_resident():
    only_fault(t := on_grid(265, 1024)[0], "deadlock", 7, "All 264 blocks", "resident")
    assert not t.caveats


def test_blocks_that_only_a_large_gpu_can_hold():
    t, _ = on_grid(41, 1024)
    assert not t.faults and "the 40 that a T4 can hold" in t.caveats[0]


def test_a_part_of_a_launch_is_not_blamed_for_waiting_on_the_rest():
    launches = []
    with diverted(launches.append):
        arrays = (lab.DeviceArray(SIMULATOR.memory.upload(np.zeros(9, "i4"))) for _ in range(3))
        kernel(RELAY)[9, 1](*arrays)
    with pytest.raises(MayNotEnd, match="line 3: .*another block"):
        SIMULATOR.run(launches[0], part=Part(np.arange(2), 10_000))


NAMED = """__device__ void sync(int i, int n) { asm volatile("bar.sync %0, %1;" ::"r"(i), "r"(n)); }
__device__ void arrive(int id, int n) { asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(n)); }
__global__ void f(int* out) {
    __shared__ int box[32];
    int t = threadIdx.x, sum = 0;
    for (int turn = 0; turn < 3; ++turn) {
        if (t >= 64) {
            if (turn) sync(2, 96);
            box[t - 64] = t + turn;
            arrive(1, 96);
        } else {
            sync(1, 96);
            sum += box[t % 32];
            if (turn < 2) arrive(2, 96);
        }
    }
    out[96 * blockIdx.x + t] = sum; }"""


def test_a_producer_and_its_consumers_at_named_barriers():
    clean(traced(kernel(NAMED)[2, 96], out := lab.empty(192, "i4")))
    assert (out.get()[96:160] == 3 * (np.arange(64) % 32 + 65)).all()


@pytest.mark.parametrize(
    ("edits", "fault"),
    [
        (
            ("1, 96", "1, 128"),
            ("deadlock", 1, "line 12, at barrier 1, which has 96 of its 128 threads"),
        ),
        (
            (
                "if (turn) sync(2, 96);",
                "",
                "turn < 2",
                "0",
                "turn < 3",
                "turn < 1",
                "1, 96",
                "1, 32",
            ),
            ("race", 13),
        ),
    ],
)
def test_their_counts_matter(edits, fault):
    only_fault(traced(edited(NAMED, *edits)[2, 96], lab.empty(192, "i4")), *fault)


def test_a_named_barrier_with_no_count_waits_for_the_whole_block():
    f = kernel("""__global__ void f(int* out) { __shared__ int s;
        if (threadIdx.x < 32) { s = 7; asm volatile("bar.arrive 1, 64;"); }
        else { asm volatile("bar.sync 1;"); *out = s; } }""")
    clean(traced(f[1, 64], out := lab.empty(1, "i4")))
    assert out.get()[0] == 7


BARRIER = """#include <cuda/barrier>
#include <cooperative_groups.h>
__global__ void f(const float* x, float* y) {
    __shared__ cuda::barrier<cuda::thread_scope_block> bar;
    __shared__ float s[64];
    int t = threadIdx.x;
    if (t == 0) init(&bar, 64);
    __syncthreads();
    for (int turn = 0; turn < 2; ++turn) {
        FILL;
        bar.arrive_and_wait();
        y[64 * turn + t] = s[63 - t];
        bar.wait(bar.arrive());
    } }"""
X = np.arange(128, dtype="f4")


@pytest.mark.parametrize(
    "fill",
    [
        "s[t] = x[64 * turn + t]",
        "cuda::memcpy_async(cooperative_groups::this_thread_block(), s, x + 64 * turn, 256, bar)",
    ],
)
@pytest.mark.slow
def test_cuda_barrier(fill):
    def run(*edits):
        return traced(edited(BARRIER, "FILL", fill, *edits)[1, 64], X, y)

    y = lab.empty(128)
    clean(run())
    assert (y.get().reshape(2, 64) == X.reshape(2, 64)[:, ::-1]).all()
    only_fault(run("bar.wait(bar.arrive());", ""), "race", 10)
    only_fault(run("&bar, 64", "&bar, 65"), "deadlock", 11)


PIPELINE = """#include <cuda/pipeline>
#include <cooperative_groups.h>
__global__ void f(const float* x, float* y) {
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    __shared__ float s[2][32];
    auto block = cooperative_groups::this_thread_block();
    auto pipe = cuda::make_pipeline(block, &state, 32);
    int t = threadIdx.x;
    for (int turn = 0; turn < 4; ++turn) {
        if (t < 32) {
            pipe.producer_acquire();
            cuda::memcpy_async(&s[turn % 2][t], x + 32 * turn + t, 4, pipe);
            pipe.producer_commit();
        } else {
            pipe.consumer_wait();
            y[32 * turn + t - 32] = s[turn % 2][63 - t];
            pipe.consumer_release();
        }
    } }"""


@pytest.mark.slow
def test_cuda_pipeline():
    clean(traced(kernel(PIPELINE)[1, 64], X, y := lab.empty(128)))
    assert (y.get().reshape(4, 32) == X.reshape(4, 32)[:, ::-1]).all()
    t = traced(edited(PIPELINE, "pipe.consumer_release();", "")[1, 64], X, y)
    assert [(fault.kind, fault.line) for fault in t.faults] == [("race", 16), ("deadlock", 11)]


def test_an_atomic_of_one_block_does_not_span_two():
    f = kernel("__global__ void f(int* sum) { atomicAdd_block(sum, 1); }")
    clean(traced(f[1, 64], lab.zeros(1, "i4")))
    only_fault(traced(f[2, 1], lab.zeros(1, "i4")), "race", 1, "only within its block")
