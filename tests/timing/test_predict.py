"""`lab.predict`: what it samples, what it says, and what it refuses."""

import functools

import numpy as np
import pytest
from numba import cuda

import matmul_lab as lab
from matmul_lab.checking.dry_runs import launches_on
from matmul_lab.devices.simulator.analyses.counts.counting import flops
from matmul_lab.devices.simulator.analyses.sampling import sample
from matmul_lab.results.timings import can_separate
from matmul_lab.timing.stopwatches import Predicted
from support import kernel, operands, traced


def predicted(launch, *shapes, numbers=(), gpu="H100"):
    with lab.predict(gpu) as prediction:
        launch(*(lab.empty(s) if isinstance(s, int | tuple) else s for s in shapes), *numbers)
    return prediction


def body(text):
    return kernel(f"""__global__ void f(const float* x, float* y, int n) {{
        size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;\n{text} }}""")


def sampled_counts(launch):
    found = sample(launch, lambda buffer: buffer.array)
    work = sum(32 * runs * sum(map(flops, block.body)) for block, runs in found.runs.items())
    loads = [(s.region.space, n) for s, n in found.requests.items() if s.kind == "read"]
    sectors = sum(counts.sectors for _, counts in loads)
    wavefronts = sum(counts.wavefronts for space, counts in loads if space == "shared")
    return [total * launch.blocks for total in (work, sectors, wavefronts)]


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("matmul/naive", (32, 48, 1500)),
        ("matmul/tiled", (32, 32, 2000)),
        ("matmul/register_tiles", (128, 128, 400)),
        ("matvec/thread_per_row", (256, 999)),
    ],
)
def test_a_sample_counts_what_the_whole_launch_does(simulator, name, shape):
    a, b, out = operands(shape)
    counts = traced(lab.launcher(name), a, b, out).counts
    (launch,) = launches_on(lab.launcher(name), [a, b, out])
    whole = [counts.flops, counts.global_load_sectors, counts.shared_load_wavefronts]
    assert sampled_counts(launch) == pytest.approx(whole, rel=0.01)


@pytest.mark.parametrize(
    "loops",
    [
        "for (int j = 0; j < n / 4; ++j) for (int k = 0; k <= j; ++k) sum += x[k];",
        "for (int j = n - 1; j >= 0; j -= 3) sum += x[j];",
        "for (int j = 0; j < i / 32 * 40; ++j) sum += x[j];",
        "for (const float* p = x; p != x + n; ++p) sum += *p;",
        "for (int j = 0, side = 0; j < n && j < 250; ++j, side ^= 1) sum += x[side * 99];",
    ],
)
def test_skipped_turns_are_still_counted(simulator, loops):
    f, args = (
        body(f"float sum = 0; {loops} y[i] = sum;")[2, 128],
        (lab.zeros(400), lab.empty(256), 300),
    )
    (launch,) = launches_on(f, args)
    assert sampled_counts(launch)[0] == pytest.approx(traced(f, *args).counts.flops, rel=0.03)


@pytest.mark.parametrize("grid", [(24, 1), (64, 32)])
@pytest.mark.parametrize("barrier", ["", "__syncthreads();"])
@pytest.mark.parametrize("repeats", [1, 5])
def test_a_causal_loop_is_counted(grid, barrier, repeats):
    f = body(f"""float sum = 0;
        #pragma unroll 1
        for (int r = 0; r < n; ++r)
            #pragma unroll 1
            for (int j = 0; j < 4 * (blockIdx.x + 1); ++j) {{ {barrier} sum += x[j]; }}
        y[threadIdx.x] = sum;""")
    (launch,) = launches_on(f[grid, 1024], (lab.zeros(256), lab.empty(1024), repeats))
    turns = repeats * 4 * sum(range(1, grid[0] + 1)) * grid[1]
    assert sampled_counts(launch)[0] == pytest.approx(1024 * turns, rel=0.01)


def demand_on(resource, launch):
    return sum(d.amount for d in launch.demands if d.resource == resource)


def test_the_assembler_works_out_constant_halves():
    def instructions(term):
        f = kernel(f"""#include <cuda_fp16.h>
        __global__ void f(const half2* x, half2* y, float s) {{
            half2 sum = y[threadIdx.x];
            #pragma unroll 1
            for (int j = 0; j < 999; ++j) sum = __hfma2(x[j], {term}, sum);
            y[threadIdx.x] = sum; }}""")
        halves = np.zeros((2, 1998), np.float16)
        (launch,) = predicted(f[1, 32], *halves, numbers=[2.0]).launches
        assert not demand_on("special functions", launch)
        return demand_on("instruction issue", launch)

    plain = pytest.approx(instructions("sum"), rel=0.01)
    assert instructions("__float2half2_rn(1032.f)") == plain
    assert instructions("__hneg2(__float2half2_rn(s))") == plain
    assert instructions("__float2half2_rn(j)") > instructions("sum") + 999


def test_a_thread_with_few_spare_registers_has_few_loads_in_flight():
    def waiting(sums):
        f = body(f"""float o[{sums}] = {{}};
            #pragma unroll 1
            for (int j = 0; j < n; ++j)
                #pragma unroll
                for (int d = 0; d < {sums}; ++d) o[d] += x[j * {sums} + d];
            #pragma unroll
            for (int d = 0; d < {sums}; ++d) y[i * {sums} + d] = o[d];""")
        (launch,) = predicted(f[132, 128], 1 << 20, 1 << 22, numbers=[1000]).launches
        return demand_on("latency", launch) / 1000

    assert waiting(16) < 2 * 282 < waiting(224)  # cycles a turn, against the latency of L2


LAYER = 6 << 20  # floats: one fits in an H100's L2, and two do not
ADD_UP = """float sum = 0;
    for (int j = 0; j < 8; ++j) sum += x[(n * 8 + j) * 786432 + i];
    y[threadIdx.x] = sum;"""


@pytest.mark.parametrize("is_one_array", [False, True])
def test_layers_push_each_other_out_of_l2(is_one_array):
    f = body(ADD_UP)[3072, 256]

    def from_dram(layers):
        with lab.predict() as prediction:
            apart, y = [lab.empty(LAYER) for _ in range(4)], lab.empty(256)
            whole = lab.empty(4 * LAYER)
            for n in layers:
                f(*((whole, y, n) if is_one_array else (apart[n], y, 0)))
        return [round(demand_on("DRAM", each) / (4 * LAYER)) for each in prediction.launches]

    assert from_dram([1, 1, 1]) == [0, 0, 0]
    assert from_dram([0, 1, 2, 3]) == [1, 1, 1, 1]
    assert from_dram([0, 0, 1, 2, 2]) == [1, 0, 1, 1, 0]


def test_a_programs_clock_follows_l2_too(simulator):
    f, stopwatch, y = body(ADD_UP)[3072, 256], Predicted(), lab.empty(256)
    layers = [lab.empty(LAYER) for _ in range(3)]
    launches = [launches_on(f, (layers[n], y, 0))[0] for n in (0, 1, 2, 0, 0)]
    *_, cold, warm = (stopwatch.launch(launch, tuple, tuple)[1] for launch in launches)
    assert cold > 4 * LAYER / 3350e9 > warm  # against the peak rate of DRAM


@functools.cache
def microseconds(name, size=4096, **defines):
    with lab.predict() as prediction:
        arrays = (lab.empty((size, size), np.float16) for _ in range(3))
        lab.launcher(f"tensor/{name}", **defines)(*arrays)
    return 1e6 * prediction.seconds


def test_the_tensor_core_kernels_are_told_apart():
    on_an_h100 = {"wmma_tiled": 574, "mma_swizzled": 384, "mma_stages": 299}
    slow, middling, fast = times = [microseconds(name) for name in on_an_h100]
    assert times == pytest.approx(list(on_an_h100.values()), rel=0.25)
    assert can_separate(slow / middling) and can_separate(middling / fast)
    assert slow > middling > fast


@pytest.mark.parametrize(
    ("inputs", "sums", "k", "times"),
    [("precision::tf32", "float", 8, 1), ("signed char", "int", 16, 0.5)],
)
def test_a_product_takes_as_long_as_its_inputs_have_bits(inputs, sums, k, times):
    def seconds(inputs, sums, k):
        f = kernel(f"""#include <mma.h>
        using namespace nvcuda::wmma;
        __global__ void f(float* y) {{
            fragment<matrix_a, 16, 16, {k}, {inputs}, row_major> a;
            fragment<matrix_b, 16, 16, {k}, {inputs}, col_major> b;
            fragment<accumulator, 16, 16, {k}, {sums}> sum;
            fill_fragment(a, 1), fill_fragment(b, 1), fill_fragment(sum, 0);
            for (int j = 0; j < 64; ++j) mma_sync(sum, a, b, sum);
            y[threadIdx.x] = sum.x[0]; }}""")
        (launch,) = predicted(f[1, 32], 32).launches
        return sum(d.seconds for d in launch.demands if d.resource == "tensor cores")

    assert seconds(inputs, sums, k) / seconds("half", "float", 16) == pytest.approx(times)


def test_a_ring_too_short_to_hide_a_copy_costs_time():
    assert microseconds("mma_stages", STAGES=2) > 1.2 * microseconds("mma_stages")


def test_tiles_that_are_numbered_in_bands_share_l2():
    assert microseconds("mma_stages", 8192) == pytest.approx(2374, rel=0.25)  # on an H100


def test_any_size_needs_no_memory_and_nothing_is_written():
    small = lab.zeros((64, 64))
    with lab.predict() as huge:
        lab.launcher("matmul/tiled")(*(lab.zeros((16384, 16384)) for _ in range(3)))
    with lab.predict() as both:
        lab.matmul(np.ones((64, 64), "f4"), lab.to_device(np.ones((64, 64), "f4")), out=small)
        lab.matmul(lab.zeros((40_000, 40_000)), lab.zeros((40_000, 40_000)))
    quarter = predicted(lab.launcher("matmul/tiled"), *[(4096, 4096)] * 3)
    assert huge.seconds == pytest.approx(64 * quarter.seconds, rel=0.1)
    assert both.seconds == sum(launch.seconds for launch in both.launches) and not small.get().any()


N = 1 << 26


@pytest.mark.parametrize(
    ("text", "grid", "block", "limit", "hidden"),
    [
        ("y[i] = x[i];", N // 512, 512, "DRAM", None),
        ("y[i] = x[i];", N // 16, 16, "starting blocks", "tiny"),
        ("atomicAdd(y, x[i]);", N // 256, 256, "atomics", "contended"),
        ("for (; i < n; i += 1024) y[i] = x[i];", 4, 256, "latency", "too few blocks"),
        ("y[i] = x[i];", 132, 256, "launch overhead", None),
        (
            "float v = x[i]; for (int j = 0; j < 500; ++j) v = v * 0.9 + 1; y[i] = v;",
            *(4096, 256, "special functions", "float64"),
        ),
        (
            "float v[64] = {}; for (int j = 0; j < 999; ++j) v[j * n % 64] += j; y[i] = v[n % 64];",
            *(4096, 256, "spills to local memory", "local memory"),
        ),
    ],
)
def test_the_limit_its_line_and_the_hidden_cost(text, grid, block, limit, hidden):
    prediction = predicted(body(text)[grid, block], N, N, numbers=[N])
    (launch,) = prediction.launches
    assert prediction.limited_by == limit and set(launch.demands[0].lines) <= {1, 2, 3}
    assert [hidden in cost for cost in launch.hidden_costs] == [True] * bool(hidden)
    assert limit in repr(prediction) and "predicted for H100" in repr(prediction)


def test_the_assemblers_spills_are_a_cliff():
    times = [
        predicted(lab.launcher("matmul/register_tiles", BLOCKS=blocks), *[(4096, 4096)] * 3)
        for blocks in (2, 4)
    ]
    assert (
        times[1].seconds > 5 * times[0].seconds and "spills" in times[1].launches[0].hidden_costs[0]
    )


def test_numbas_hidden_float64():
    @cuda.jit
    def total(x, y):
        value = 0.0
        for j in range(x.size):
            value += x[j]
        y[cuda.grid(1)] = value

    (launch,) = predicted(lab.from_numba(total)[1024, 256], 10**6, 1 << 18).launches
    assert "float32(0)" in launch.hidden_costs[0]


def test_real_data_decides_and_its_absence_is_said():
    gather = kernel("""__global__ void f(const int* at, const float* x, float* y) {
        int i = blockIdx.x * 256 + threadIdx.x; y[i] = x[at[i]]; }""")[4096, 256]
    ordered = np.arange(1 << 20, dtype=np.int32)
    shuffled = np.random.default_rng(0).permutation(ordered)
    near, far = (predicted(gather, at, 1 << 20, 1 << 20) for at in (ordered, shuffled))
    assert far.seconds > 2 * near.seconds and not far.launches[0].caveats
    with lab.predict() as unknown:
        gather(lab.empty(1 << 20, "i4"), lab.empty(1 << 20), lab.empty(1 << 20))
    assert "The values in at" in unknown.launches[0].caveats[0]


def test_what_an_earlier_launch_would_have_written_is_not_known():
    f = body("if (x[i] > 0) y[i] = 1;")[8, 256]
    a, b = np.ones((2, 2048), np.float32)
    with lab.predict() as prediction:
        f(a, b, 0)
        f(b, a, 0)
    assert [bool(launch.caveats) for launch in prediction.launches] == [False, True]


def test_a_gpu_with_faster_memory():
    times = [
        predicted(body("y[i] = x[i];")[N // 512, 512], N, N, numbers=[0], gpu=g)
        for g in ("h100", "H200")
    ]
    assert (
        1.2 < times[0].seconds / times[1].seconds < 1.5 and times[1].origin == "predicted for H200"
    )


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("y[i + 1] = x[i];", lab.KernelFault, "out-of-bounds"),
        ("for (int j = 0; j < n; --j) y[i] += j;", lab.KernelFault, "endless-loop"),
        ("for (float v = 0; v < 1e7f; ++v) y[i] += v;", lab.Unsupported, "cannot be counted"),
        ("while (atomicAdd(y, 0) != 7);", lab.Unsupported, "no prediction"),
        ("if (atomicAdd(y, 1)) while (!*(volatile float*)x);", lab.Unsupported, "wait for each"),
        (
            """__shared__ int at; if (i == 0) at = n;
            asm volatile("bar.sync 1, 64;" ::: "memory"); y[at] = 1;""",
            *(lab.Unsupported, "wait for each"),
        ),
    ],
)
def test_what_gets_no_number(monkeypatch, text, error, message):
    monkeypatch.setattr(
        "matmul_lab.devices.simulator.analyses.sampling.skipping._MOST_EFFORT", 100_000
    )
    with pytest.raises(error, match=message):
        predicted(body(text)[4, 64], 256, 256, numbers=[9])


def test_an_uncalibrated_gpu_and_a_block_that_does_not_fit():
    with pytest.raises(lab.InputError, match="matmul-lab calibrate"), lab.predict("T4"):
        pass
    with pytest.raises(lab.LaunchError, match="shared memory"), lab.predict():
        body("y[i] = 0;")[1, 1](lab.empty(1), lab.empty(1), 0, shared_bytes=1 << 20)


def test_instructions_and_atomic_requests_are_counted():
    def counts(turns):
        f = body("float v = x[i]; for (int j = 0; j < n; ++j) v = v * v + 1; atomicAdd(y, v);")
        return traced(f[2, 64], np.zeros(128, "f4"), lab.zeros(1), turns).counts

    assert counts(0).atomic_requests == 4
    assert 4 * 400 < counts(400).instructions - counts(0).instructions < 2 * 4 * 400
