"""Mistakes with Hopper's instructions. Their bits are tested in `test_hardware`."""

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.gemm.catalog import launcher_for
from support import clean, edited, kernel, only_fault, traced

FULL_WAIT, EMPTY_WAIT = "full[s].wait(phase / STAGES);", "empty[s].wait(phase / STAGES - 1);"
LATE_RELEASE = "phase > 0 && t % 32 == 0) empty[(phase - 1) % STAGES]"
RING, LAST_SYNC = "producer_consumer", "sync_cluster();       //"
# The kernel, an edit, the kind of its first fault, a piece of that line, and a piece of the words.
MISTAKES = [
    (RING, "init(8)", "init(9)", "deadlock", EMPTY_WAIT, "8 of its 9 arrivals"),
    (RING, "init(8)", "init(4)", "deadlock", ".arrive()", "8 arrivals reach"),
    (RING, "(Tiles))", "(Tiles) + 16)", "deadlock", FULL_WAIT, "still expects 16 bytes"),
    (RING, "(Tiles))", "(Tiles) - 16)", "deadlock", FULL_WAIT, "16 bytes more"),
    (RING, "(Tiles))", "(Tiles) / 2)", "race", "wgmma_start", "expects all the bytes"),
    (RING, FULL_WAIT, "", "race", "wgmma_start", "wait on the copy's mbarrier"),
    (RING, EMPTY_WAIT, "", "race", "tma_load(&tiles[s].a", "refill a stage only when"),
    (RING, "STAGES - 1", "STAGES", "deadlock", FULL_WAIT, "parity"),
    (
        RING,
        LATE_RELEASE,
        "t % 32 == 0) empty[s]",
        "race",
        "tma_load(&tiles[s].a",
        "may still be reading",
    ),
    (RING, "wgmma_wait<0>(sum);", "", "race", "store_sums", "wgmma.wait_group 0"),
    (RING, "__syncthreads();", "", "race", "arrive_and_expect", "set the barrier up"),
    (RING, "t < STAGES", "t < 2", "uninitialized-read", EMPTY_WAIT, "initialise the barrier"),
    ("wgmma", "[128] = {}", "[128]", "uninitialized-read", "wgmma_start", "start the sums"),
    ("tma", "__syncthreads", "if (phase < 0) __syncthreads", "race", "].a, A", "refill"),
    ("persistent", "show_to_tma();", "", "race", "tma_store(", "fence.proxy.async"),
    ("persistent", "tma_store_wait<1>()", "", "race", "*(half2*)", "wait_group.read"),
    ("persistent", "tma_store_wait<0>()", "", "race", "tma_store(", "may have ended"),
    ("persistent", LAST_SYNC, "//", "race", "arrive_in", "cluster.sync()"),
    ("persistent", "__cluster_dims__(2, 1, 1)", "", "out-of-bounds", "for_both", "rank 1"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "old", "new", "kind", "code", "words"), MISTAKES)
def test_mistakes_in_the_course_kernels(name, old, new, kind, code, words):
    source = lab.source(f"hopper/{name}")
    A, B = (lab.to_device(np.ones(shape, "f2")) for shape in ((128, 384), (384, 256)))
    launch = launcher_for(f"hopper/{name}", edited(source, old, new))
    fault = traced(launch, A, B, lab.empty((128, 256), "f2")).faults[0]
    assert fault.kind == kind and code in source.split("\n")[fault.line - 1], fault.message
    assert words in " ".join(fault.message.split()), fault.message


THROUGH = """#include "hopper.cuh"
__global__ void f(const __grid_constant__ TensorMap in, const __grid_constant__ TensorMap out) {
    __shared__ __align__(128) float tile[8][8];
    __shared__ Barrier full;
    int t = threadIdx.x;
    if (t == 0) full.init(1);
    __syncthreads();
    if (t == 0) full.arrive_and_expect(sizeof tile), tma_load(tile, in, 8 * blockIdx.x, 0, full);
    full.wait(0);
    tile[t / 8][t % 8] += 1;
    show_to_tma(); __syncthreads();
    if (t == 0) tma_store(out, 8 * blockIdx.x, 0, tile), tma_store_wait<0>(); }"""
MATRIX = np.arange(20 * 4, dtype="f4").reshape(20, 4)


def through(*edits):
    out = lab.empty(MATRIX.shape)
    maps = (lab.tensor_map(each, (8, 8)) for each in (lab.to_device(MATRIX), out))
    return traced(edited(THROUGH, *edits)[3, 64], *maps), out.get()


def test_boxes_hang_over_the_edges_and_only_their_insides_are_counted():
    t, out = through()
    clean(t)
    assert (out == MATRIX + 1).all()
    assert t.counts.async_copy_bytes == t.counts.global_store_bytes == MATRIX.nbytes


def test_a_proxy_fence_counts_anywhere_between_the_store_and_the_copy():
    clean(through("show_to_tma(); __syncthreads();", "__syncthreads(); if (!t) show_to_tma();")[0])
    only_fault(through("show_to_tma();", "if (!t) show_to_tma();")[0], "race", 12, "proxy")


@pytest.mark.parametrize(
    ("edits", "fault"),
    [
        (("blockIdx.x, 0, full", "blockIdx.x, 1, full"), ("misaligned", 8, "first column")),
        (("const __grid_constant__ TensorMap in", "TensorMap in"), ("out-of-bounds", 8, "local")),
        (("tile[8][8]", "tile[7][8]", "sizeof tile", "256"), ("out-of-bounds", 8, "tile[7][0]")),
        (("tile[8][8]", "tile[7][8]", "sizeof tile", "256"), ("out-of-bounds", 8, "whole box")),
        ((", tma_load(tile, in, 8 * blockIdx.x, 0, full)", ""), ("deadlock", 9, "no copy counts")),
        (("full.wait(0);", "__syncthreads();"), ("race", 10, "copy of line 8")),
    ],
)
def test_mistakes_in_a_copy(edits, fault):
    only_fault(through(*edits)[0], *fault)


def ring_faults(*edits):
    ring = launcher_for(f"hopper/{RING}", edited(lab.source(f"hopper/{RING}"), *edits))
    A, B = (lab.to_device(np.ones(shape, "f2")) for shape in ((8, 384), (384, 8)))
    return [" ".join(f.message.split()) for f in traced(ring, A, B, lab.empty((8, 8), "f2")).faults]


def test_a_barrier_in_a_struct_has_the_name_that_its_wait_gives_it():
    (message,) = ring_faults("STAGES 4", "STAGES 1")
    assert "for the mbarrier full[s] (" in message and "for the mbarrier empty[s] (" in message


def test_an_early_refill_is_one_fault_though_its_barrier_runs_ahead():
    (message,) = ring_faults(EMPTY_WAIT, "")
    assert "writes byte 0 of dynamic shared memory" in message


def test_a_wait_for_another_block_is_not_blamed_on_the_barrier_behind_it():
    f = kernel("""__global__ void f(int* flags) {
        if (blockIdx.x && !threadIdx.x) while (!atomicAdd(flags, 0)) {}
        __syncthreads(); }""")
    only_fault(traced(f[2, 32], lab.zeros(1, "i4")), "deadlock", 2, "some thread stores")


def test_a_tile_that_goes_back_where_it_came_from_lacks_the_wait_for_its_load():
    matrix = lab.tensor_map(lab.to_device(MATRIX), (8, 8))
    t = traced(edited(THROUGH, "full.wait(0);", "")[1, 64], matrix, matrix)
    assert "wait on the copy's mbarrier" in " ".join(t.faults[0].message.split())


def test_a_long_asm_is_quoted_in_part_and_a_namespaces_array_by_name():
    f = kernel(
        "namespace n { __global__ void f() { extern __shared__ int tile[]; asm volatile(\n"
        + '""\n' * 20
        + '"st.shared.u32 [%0], 1;" :: "r"((int)__cvta_generic_to_shared(tile + 1))); } }'
    )
    (fault,) = traced(lambda: f[1, 1](shared_bytes=4)).faults
    assert "n::tile[" in fault.message and fault.message.count(" | ") == 7


def test_a_cure_names_the_headers_own_function():
    only_fault(through("show_to_tma();", "")[0], "race", 12, "has show_to_tma() for fence.proxy")


def test_a_race_with_a_copy_can_be_drawn():
    axes = through("full.wait(0);", "")[0].show_race().axes[0]
    assert axes.get_yticklabels()[0].get_text() == "the copy engine"


def test_a_consumers_own_lane_may_be_the_producer():
    source = lab.source("hopper/wgmma")
    for old, new in {
        "full[2];": "full[2], empty[2];",
        "[tiles, full]": "[tiles, full, empty]",
        "full[1].init(1);": "full[1].init(1), empty[0].init(2), empty[1].init(2); __syncthreads();",
        "__syncthreads();  // everyone": "//",
        "next * 64;\n": "next * 64; empty[next % 2].wait(next / 2 - 1);\n",
        "wgmma_wait<0>(sum);": "wgmma_wait<0>(sum); if (t % 128 == 0) empty[phase % 2].arrive();",
    }.items():
        assert old in source
        source = source.replace(old, new)
    A, B = (lab.to_device(np.ones(shape, "f2")) for shape in ((128, 256), (256, 256)))
    clean(
        traced(launcher_for("hopper/wgmma", kernel(source)), A, B, C := lab.empty((128, 256), "f2"))
    )
    assert (C.get() == 256).all()


NEIGHBOUR = """#include <cooperative_groups.h>
__global__ void __cluster_dims__(2, 2, 1) f(int* out) {
    __shared__ int mine[32];
    auto cluster = cooperative_groups::this_cluster();
    int block = blockIdx.y * gridDim.x + blockIdx.x;
    mine[threadIdx.x] = block;
    cluster.sync(); // all have stored
    out[32 * block + threadIdx.x] =
        cluster.map_shared_rank(mine, (cluster.block_rank() + 1) % 4)[threadIdx.x];
    cluster.sync(); // all have read
}"""


def neighbours(*edits, grid=(4, 2)):
    return traced(edited(NEIGHBOUR, *edits)[grid, 32], out := lab.empty(256, "i4")), out.get()


def test_distributed_shared_memory():
    t, out = neighbours()
    clean(t)
    assert out[::32].tolist() == [1, 4, 3, 6, 5, 0, 7, 2]
    only_fault(neighbours("cluster.sync(); // all have stored", "")[0], "race", 9, "cluster.sync")
    only_fault(neighbours("cluster.sync(); // all have read", "")[0], "race", 9, "may have ended")
    with pytest.raises(lab.LaunchError, match="__cluster_dims__"):
        neighbours(grid=(4, 1))


def test_sums_need_no_first_value_if_the_product_replaces_them():
    f = kernel(r"""__global__ void f(float* out, int adds) {
        __shared__ __align__(128) unsigned ones[512];
        for (int i = threadIdx.x; i < 512; i += 128) ones[i] = 0x3c003c00;
        asm volatile("fence.proxy.async;" ::: "memory");
        __syncthreads();
        float d[4];
        long long at = __cvta_generic_to_shared(ones) % 262144 / 16 | 8 << 16 | 16ull << 32;
        asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; wgmma.fence.sync.aligned;"
            "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %4, p,1,1,0,0;"
            "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; }"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(at), "r"(adds));
        out[threadIdx.x] = d[0] + d[3]; }""")
    clean(traced(f[1, 128], out := lab.empty(128), 0))
    assert (out.get() == 32).all()
    assert [fault.kind for fault in traced(f[1, 128], out, 1).faults] == ["uninitialized-read"]
    assert "barrier-divergence" in [fault.kind for fault in traced(f[1, 96], out, 0).faults]


SCALED = r"""__global__ void f(float* out, int n) {
    __shared__ __align__(128) unsigned ones[512];
    for (int i = threadIdx.x; i < 512; i += 128) ones[i] = 0x3c003c00;
    asm volatile("fence.proxy.async;" ::: "memory"); __syncthreads();
    long long at = __cvta_generic_to_shared(ones) % 262144 / 16 | 8 << 16 | 16ull << 32;
    float d[4] = {}; /*before*/
    for (int i = 0; i < n; ++i) {
        asm volatile("wgmma.fence.sync.aligned;");
        asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %4,"
            "1, 1, 1, 0, 0; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(at));
        d[2] *= 3;
    }
    out[threadIdx.x] = d[0] + d[2]; }"""
FENCE = 'asm volatile("wgmma.fence.sync.aligned;");'


def test_a_product_needs_a_fence_at_first_and_after_its_sums_change():
    def scaled(*edits):
        return traced(edited(SCALED, *edits)[1, 128], lab.empty(128), 2)

    clean(scaled())
    only_fault(scaled(FENCE, ""), "race", 11, "no wgmma.fence before it")
    only_fault(scaled(FENCE, "", "/*before*/", FENCE), "race", 11, "registers on line 12")
    clean(scaled(FENCE, "", "/*before*/", FENCE, "d[2] *= 3;", ""))


TRADE = """__global__ void __launch_bounds__(384, 1) f(int* out) {
    if (threadIdx.x < 256) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    else asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    __syncthreads();
    out[blockIdx.x * 384 + threadIdx.x] = 1; }"""


def test_warps_can_take_only_the_registers_that_others_give_up():
    def traded(*edits):
        return traced(edited(TRADE, *edits)[2, 384], lab.empty(768, "i4"))

    clean(traded())
    only_fault(traded("232", "240"), "deadlock", 2, "need 66,560 in all, and has 64,512")
    only_fault(traded("else asm", "//"), "deadlock", 2, "starts with 168 registers")
    clean(traded("232", "240", "__launch_bounds__(384, 1)", ""))  # the assembler then drops it


def test_a_deeper_ring_keeps_the_consumers_from_waiting():
    def share_of_waits(stages):
        ring = edited(lab.source(f"hopper/{RING}"), "STAGES 4", f"STAGES {stages}")
        A, B = (lab.to_device(np.ones(shape, "f2")) for shape in ((128, 512), (512, 256)))
        t = traced(launcher_for(f"hopper/{RING}", ring), A, B, lab.empty((128, 256), "f2"))
        (axes,) = t.show_waits().axes
        rows = [label.get_text() for label in axes.get_yticklabels()]
        assert rows == ["warps 0 to 7", "warp 8", "copy engine"]
        bars = [bar for bar in axes.patches if bar.get_y() < 0]
        return sum(bar.get_width() for bar in bars if bar.get_hatch()) / axes.get_xlim()[1]

    assert share_of_waits(4) < share_of_waits(2) / 2


def test_a_tensor_map_may_be_passed_by_its_address():
    t, out = through("__grid_constant__ TensorMap in", "TensorMap* in", "tile, in,", "tile, *in,")
    clean(t)
    assert (out == MATRIX + 1).all()


@pytest.mark.parametrize(("adds", "kinds"), [(0, []), (1, ["uninitialized-read"])])
def test_sums_that_are_only_outputs_need_a_value_only_if_wgmma_adds_to_them(adds, kinds):
    source = r"""__global__ void product(float* out, int adds) {
        __shared__ __align__(128) unsigned tile[128];
        tile[threadIdx.x] = 0;
        asm volatile("fence.proxy.async;");
        __syncthreads();
        unsigned long long descriptor = (__cvta_generic_to_shared(tile) & 0x3FFFF) >> 4;
        float a, b, c, d;
        asm volatile("{ .reg .pred p; setp.ne.s32 p, %5, 0; wgmma.fence.sync.aligned;"
            "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %4, p, 1,1,0,0;"
            "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; }"
            : "=f"(a), "=f"(b), "=f"(c), "=f"(d) : "l"(descriptor), "r"(adds));
        out[threadIdx.x] = a + b + c + d;
    }"""
    with lab.trace() as t:
        lab.compile(source)["product"][1, 128](lab.empty(128), adds)
    assert [fault.kind for fault in t.faults] == kinds


def test_a_grid_constant_pointer_may_have_its_address_taken(simulator):
    put = kernel("""__device__ __noinline__ void one(float* const* p) { (*p)[threadIdx.x] = 1; }
    __global__ void put(float* const __grid_constant__ out) { one(&out); }""")
    put[1, 4](out := lab.zeros(4))
    assert out.get().tolist() == [1] * 4


@pytest.mark.parametrize("first", ["cluster.sync();", "__syncthreads();"])
def test_a_neighbour_must_have_started_before_it_is_sent_anything(first):
    f = kernel(f"""#include <cooperative_groups.h>
    __global__ void __cluster_dims__(2, 1, 1) f(int* out) {{ __shared__ int inbox;
        auto cluster = cooperative_groups::this_cluster(); {first}
        *cluster.map_shared_rank(&inbox, cluster.block_rank() ^ 1) = blockIdx.x;
        cluster.sync();
        out[blockIdx.x] = inbox; }}""")
    t = traced(f[4, 1], out := lab.empty(4, "i4"))
    assert out.get().tolist() == [1, 0, 3, 2]
    clean(t) if "cluster" in first else only_fault(t, "race", 4, "not have started", "cluster.sync")
