"""Fences and atomics: what they put in order between blocks, and what they do not."""

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.devices.simulator import back_ends
from support import kernel, traced

LAST_BLOCK = """
__global__ void f(const float* x, float* parts, unsigned* count, float* out) {
    __shared__ bool is_last;
    int t = threadIdx.x;
    if (t < 2) parts[2 * blockIdx.x + t] = x[2 * blockIdx.x + t];
    PUBLISH
    if (t == 0) { FENCE is_last = TICKET; }
    __syncthreads();
    if (is_last) {
        for (int i = t; i < 2 * gridDim.x; i += blockDim.x) atomicAdd(out, parts[i]);
        if (t == 0) *count = 0;
    }
}"""
LAST = "atomicAdd(count, 1) == gridDim.x - 1"
BARRIER, FENCE = "__syncthreads();", "__threadfence();"


def last_block(publish, fence, ticket, blocks):
    source = LAST_BLOCK.replace("PUBLISH", publish).replace("FENCE", fence)
    f = kernel("#include <cuda/atomic>" * ("cuda::" in ticket) + source.replace("TICKET", ticket))
    count, out = np.zeros(1, np.uint32), np.zeros(1, np.float32)
    ones = np.ones(2 * blocks, np.float32)
    return traced(f[blocks, 64], ones, lab.empty(2 * blocks), count, out), out[0]


@pytest.mark.parametrize("blocks", [1, 5, 1500])
@pytest.mark.parametrize(
    ("publish", "fence", "ticket"),
    [
        (BARRIER, FENCE, LAST),
        (FENCE + BARRIER, "", LAST),
        ("__syncwarp();", FENCE, "atomicInc(count, gridDim.x) == gridDim.x - 1"),
        (BARRIER, "", "cuda::atomic_ref<unsigned>(*count).fetch_add(1) == gridDim.x - 1"),
    ],
)
def test_the_last_block_may_add_up(publish, fence, ticket, blocks):
    t, total = last_block(publish, fence, ticket, blocks)
    assert t.faults == [] and t.caveats == [] and total == 2 * blocks


@pytest.mark.parametrize(
    ("publish", "fence", "ticket", "cure"),
    [
        (BARRIER, "", LAST, "Put __threadfence() between"),
        (BARRIER, "__threadfence_block();", LAST, "Put __threadfence() between"),
        (FENCE, "", LAST, "another thread signals"),
        (BARRIER, FENCE, "blockIdx.x == gridDim.x - 1", "not a barrier"),
        (BARRIER, FENCE, "(atomicAdd(count, 1), blockIdx.x == gridDim.x - 1)", "not a barrier"),
        (BARRIER, FENCE, "atomicAdd(count, 1) == gridDim.x - 2", "not a barrier"),
        (BARRIER, FENCE, "atomicAdd(count, 1) == 0", "not a barrier"),
    ],
)
def test_each_step_of_that_is_needed(publish, fence, ticket, cure):
    fault = last_block(publish, fence, ticket, 5)[0].faults[0]
    assert fault.kind == "race" and cure in " ".join(fault.message.split())


def test_a_fence_is_no_barrier_inside_a_block_either():
    f = kernel("""__global__ void f(int* out) { __shared__ int s[64]; int t = threadIdx.x;
        s[t] = t; __threadfence(); out[t] = s[63 - t]; }""")
    assert [fault.kind for fault in traced(f[1, 64], lab.empty(64, "i4")).faults] == ["race"]


@pytest.mark.parametrize(("fence", "kinds"), [(FENCE, []), ("", ["race"])])
def test_a_flag_that_is_already_up_orders_what_was_fenced(fence, kinds):
    f = kernel(f"""__global__ void f(int* data, volatile int* flag, int* out) {{
        if (blockIdx.x == 0) {{ *data = 7; {fence} *flag = 1; }}
        __syncthreads();
        if (blockIdx.x == 1) {{ while (!*flag); __threadfence(); *out = *data; }} }}""")
    data, flag, out = np.zeros((3, 1), np.int32).copy()
    t = traced(f[2, 1], data.copy(), flag.copy(), out)
    assert [fault.kind for fault in t.faults] == kinds and out[0] == 7


def test_a_compare_and_swap_loop_under_contention(simulator):
    total = np.zeros(1)
    kernel("""__global__ void f(double* o) {
        unsigned long long *a = (unsigned long long*)o, old = *a, seen;
        do {
            seen = old;
            old = atomicCAS(a, seen, __double_as_longlong(1 + __longlong_as_double(seen)));
        } while (old != seen); }""")[5, 256](total)
    assert total[0] == 1280


MAXIMUM = """__global__ void f(int* top, int* out) { int me = blockIdx.x * 64 + threadIdx.x;
    for (int seen = *top; seen < me;) seen = atomicCAS(top, seen, me);
    BETWEEN
    out[me] = *top; }"""


@pytest.mark.parametrize("patience", [0, np.inf])
@pytest.mark.parametrize(
    ("blocks", "between", "lines"), [(1, BARRIER, []), (1, "", [4]), (3, BARRIER, [4])]
)
def test_the_outcome_of_such_loops_is_read_only_after_a_barrier(
    monkeypatch, patience, blocks, between, lines
):
    monkeypatch.setattr(back_ends, "PATIENCE", patience)
    f = kernel(MAXIMUM.replace("BETWEEN", between))
    t = traced(f[blocks, 64], lab.zeros(1, "i4"), lab.empty(64 * blocks, "i4"))
    assert [(fault.kind, fault.line) for fault in t.faults] == [("race", n) for n in lines]


LOCK = """__global__ void f(int* lock, int* count) {
    while (atomicCAS(lock, 0, 1)); FENCE ++*count; FENCE atomicExch(lock, 0); }"""


@pytest.mark.parametrize(("fence", "kinds"), [(FENCE, []), ("", ["race"])])
def test_blocks_take_turns_at_a_lock(fence, kinds):
    lock, count = lab.zeros(1, "i4"), lab.zeros(1, "i4")
    t = traced(kernel(LOCK.replace("FENCE", fence))[9, 1], lock, count)
    assert [fault.kind for fault in t.faults] == kinds and count.get()[0] == 9


@pytest.mark.parametrize(("fence", "kinds"), [(FENCE, []), ("", ["race"])])
@pytest.mark.parametrize(("blocks", "threads"), [(1, 2), (3, 40)])
def test_so_do_the_threads_of_a_block(fence, kinds, blocks, threads):
    lock, count = lab.zeros(1, "i4"), lab.zeros(1, "i4")
    t = traced(kernel(LOCK.replace("FENCE", fence))[blocks, threads], lock, count)
    assert [fault.kind for fault in t.faults] == kinds and t.caveats == []
    assert count.get()[0] == blocks * threads


@pytest.mark.parametrize(("kind", "doubts"), [("int", 1), ("volatile int", 0)])
def test_a_read_that_follows_a_lock_with_no_fence_has_a_caveat(kind, doubts):
    source = LOCK.replace("FENCE", "\n", 1).replace("FENCE", FENCE)
    f = kernel(source.replace("int* count", f"{kind}* count"))
    t = traced(f[9, 1], lab.zeros(1, "i4"), lab.zeros(1, "i4"))
    assert not t.faults and len(t.caveats) == doubts
    assert all("line 3 may read a stale" in text and "line 2" in text for text in t.caveats)


CHAIN = """__global__ void f(int* flags, int* sums, int* out) {
    __shared__ int before;
    int b = blockIdx.x;
    if (threadIdx.x == 0) {
        while (b && !atomicAdd(&flags[b - 1], 0));
        before = b ? sums[b - 1] : 0;
        sums[b] = before + b;
        FENCE atomicAdd(&flags[b], 1);
    }
    __syncthreads();
    out[b * blockDim.x + threadIdx.x] = before; }"""


def chained(fence, blocks):
    flags, sums, out = lab.zeros(blocks, "i4"), *(lab.empty(blocks * n, "i4") for n in (1, 256))
    t = traced(kernel(CHAIN.replace("FENCE", fence))[blocks, 256], flags, sums, out)
    assert out.get()[::256].tolist() == [sum(range(b)) for b in range(blocks)]
    return t


@pytest.mark.parametrize(("fence", "kinds"), [(FENCE, []), ("", ["race"])])
def test_each_block_may_wait_for_the_one_before(fence, kinds):
    t = chained(fence, 40)
    assert [fault.kind for fault in t.faults] == kinds and t.caveats == []


def test_blocks_that_all_arrive_before_any_waits_still_run_together():
    f = kernel("""__global__ void f(int* count, int* out) {
        atomicAdd(count, 1); while (atomicAdd(count, 0) < gridDim.x); out[blockIdx.x] = 1; }""")
    assert traced(f[4, 1], lab.zeros(1, "i4"), out := lab.empty(4, "i4")).faults == []
    assert out.get().all()
