"""Compiled code gives what the interpreter gives, and takes on what that could not."""

import _thread
import dataclasses
import itertools
import math
import random
import threading
import time

import numpy as np
import pytest

import matmul_lab as lab
from hardware.catalogue import APPROXIMATE, EXACT
from matmul_lab.devices.simulator import back_ends, first_pass, search
from matmul_lab.devices.simulator.native import passes, workers
from matmul_lab.devices.simulator.native.tracing import jit
from matmul_lab.gemm.catalog import launcher_for
from matmul_lab.launch.arrays import as_buffer
from support import kernel, operands, python, traced

pytestmark = pytest.mark.usefixtures("simulator")


@pytest.fixture
def both(monkeypatch, capsys):
    """A function that runs some work in each back end, and requires the same of both."""

    monkeypatch.setattr(passes, "_ALONE", 0)

    def run(work):
        outcomes = []
        for patience in (math.inf, 0):
            monkeypatch.setattr(back_ends, "PATIENCE", patience)
            monkeypatch.setattr(search, "_faultless", type(search._faultless)())
            with lab.trace() as t:
                arrays = work()
            counts = dataclasses.asdict(t.counts), capsys.readouterr().out
            bits = [np.asarray(array).tobytes() for array in arrays]
            outcomes.append(([fault.message for fault in t.faults], t.caveats, counts, bits))
        assert outcomes[0] == outcomes[1]
        print(counts[1], end="")
        return t

    return run


@pytest.fixture
def uninterpreted(monkeypatch):
    """With it, a launch fails if any of its blocks is left to the interpreter."""

    def note(self, worker, block):
        assert worker.context["fuel"] < 0, f"block {block} failed"  # or it was only halted

    monkeypatch.setattr(passes.Pass, "_note_stop", note)


KEYS = np.arange(80, dtype=np.int32) * 7 % 80
INDICES = ["t", "t", "t", "t", "t ^ 1", "t ^ 32", "(t + 1) % 80", "t / 2", "79 - t", "0", "v & 63"]
PLACES = ["s[{}]", "s[{}]", "g[80 * b + ({})]", "g[80 * b + ({})]", "own[({}) % 3]", "g[{}]"]
PLACES += ["((short*)s)[{}]", "((char*)(g + 80 * b))[{}]", "((int2*)s)[({}) % 40].y"]
INDICES += ["keys[t]", "keys[t] & 64 | t & 63"]
GUARDS = ["t < 40", "t % 2", "t == 0", "b == 1", "v % 3", "t / 32 == 1", "t >= 16 && t < 48"]


def random_statement(rng, depth):
    place = rng.choice(PLACES).format(rng.choice(INDICES))
    forms = [f"v += {place};"] * 3 + [f"{place} = v;", f"{place} = 7;", "v = v * 5 % 1009 + t;"]
    forms += [f"atomicAdd(&{rng.choice(PLACES[:4]).format(rng.choice(INDICES))}, v);"]
    if depth == 0:
        forms += ["__syncthreads();"] * 4 + ["__syncwarp();", "v += __shfl_xor_sync(~0, v, 3);"]
    elif rng.random() < 0.2:
        forms = ["__syncthreads();", "__syncwarp();", "if (v % 5 == 0) return;"]
    if depth < 2:
        inner = " ".join(random_statement(rng, depth + 1) for _ in range(rng.randint(1, 2)))
        forms += [f"if ({rng.choice(GUARDS)}) {{ {inner} }}"] * 2
        forms += [f"for (int i = 0; i < {rng.choice(['t % 4', 'n', 'b'])}; ++i) {{ {inner} }}"]
    return rng.choice(forms)


def random_kernel(seed):
    rng = random.Random(seed)
    first = rng.choice(
        ["s[t] = t; __syncthreads();"] * 5 + ["if (t < 70) s[t] = t; __syncthreads();"]
    )
    body = "\n".join(random_statement(rng, 0) for _ in range(rng.randint(2, 6)))
    return f"""__global__ void f(int* g, int* out, const int* keys, int n) {{
        __shared__ __align__(8) int s[80];
        int t = threadIdx.x + 16 * threadIdx.y, b = blockIdx.x, v = t + b, own[3] = {{1, 2, 3}};
        {first}
        {body}
        out[80 * b + t] = v; }}"""


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 300))]
)
def test_a_random_kernel_has_the_same_bits_faults_and_counts(both, seed):
    f = kernel(random_kernel(seed))

    def work():
        arrays = np.arange(400, dtype=np.int32), np.zeros(400, np.int32)
        f[5, (16, 5)](*arrays, KEYS, 3)
        return arrays

    both(work)


SLOTS = ["0", "t % 3", "t / 32", "b % 2", "(t + v) & 7"]
UPDATES = ["atomicAdd(&sums[{}], w);"] * 3 + ["atomicAdd(&s[{}], w);"] * 2
UPDATES += ["w = w * 1.37f + x[me];", "atomicAdd(&counters[{}], v);"]
TICKETS = ["v += atomicAdd(&counters[{}], 1);", "v ^= atomicExch(&counters[{}], v);"]
TICKETS += ["w += atomicAdd(&s[{}], w) * 1e-3f;", "v += atomicCAS(&counters[{}], v & 3, t);"]
TICKETS += ["v += atomicCAS(&counters[{0}], counters[{0}], v);"]
RACES = ["v += counters[{}];", "counters[{}] = v;", "sums[{}] += w;"]
ODDITIES = ['if (t % 40 == 0) printf("%d ", v);', "if (t == 9) w += x[-1];"]
ODDITIES += ["v += __syncthreads_count(v & 1);", 'if (me == 170) printf("%d", v);']
ODDITIES += ["if (me == 90) w += x[-1];", "v += __shfl_xor_sync(~0, v, 3);", "__syncthreads();"]


def random_update(rng, choices, depth):
    forms = [rng.choice(choices).format(rng.choice(SLOTS))] * 3
    if depth < 2:
        inner = " ".join(random_update(rng, choices, depth + 1) for _ in range(rng.randint(1, 2)))
        forms += [f"if ({rng.choice(GUARDS)}) {{ {inner} }}"]
        forms += [f"for (int i = 0; i < {rng.choice(['t % 4', 'n'])}; ++i) {{ {inner} }}"]
    return rng.choice(forms + [rng.choice(ODDITIES)] * 2 * (depth == 0))


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 60))]
)
@pytest.mark.parametrize("may_race", [False, True])
def test_random_atomics_and_allowed_races_take_effect_in_one_order(
    both, passes_made, seed, may_race
):
    rng = random.Random(seed)
    choices, blocks = (
        UPDATES + TICKETS * (seed % 2) + RACES * 3 * may_race,
        rng.choice([3, 5, 20, 90]),
    )
    body = "\n".join(random_update(rng, choices, 0) for _ in range(rng.randint(3, 6)))
    f = kernel(f"""__global__ void f(const float* x, float* sums, int* counters, int* out, int n) {{
        __shared__ float s[8];
        int t = threadIdx.x, b = blockIdx.x, me = 96 * b + t, v = me;
        float w = x[me];
        if (t < 8) s[t] = 0;
        __syncthreads();
        {body}
        __syncthreads();
        out[me] = v + __float_as_int(s[t % 8]); }}""")
    x = np.random.default_rng(seed).standard_normal(96 * blocks, np.float32)

    def work():
        arrays = lab.zeros(8), lab.zeros(8, np.int32), lab.zeros(len(x), np.int32)
        for array in arrays[:2]:
            as_buffer(array).allocation.may_race = may_race
        f[blocks, 96](x, *arrays, 3)
        return [array.get() for array in arrays]

    both(work)


@pytest.mark.parametrize(
    "oddity", ['printf("%d ", me)', "sum[-1] = 0", "atomicAdd(sum, __ddiv_rd(me, 7))"]
)
def test_atomics_have_one_order_where_every_block_needs_the_interpreter(both, oddity):
    f = kernel(f"""__global__ void f(const float* x, float* sum) {{
        int me = blockIdx.x * 64 + threadIdx.x;
        for (int i = 0; i < 3; ++i) atomicAdd(sum, x[3 * me + i]);
        if (me % 32 == 0) {oddity}; }}""")
    x = np.random.default_rng(0).standard_normal(3 * 64 * 20, np.float32)

    def work():
        f[20, 64](x, total := np.zeros(1, np.float32))
        return [total]

    both(work)


def test_a_fault_of_only_some_orders_is_still_found_once_its_kernel_is_compiled(monkeypatch):
    f = kernel("""__global__ void f(int* count, int* x) {
        int first = atomicAdd(count, 1); x[atomicAdd(count, 1) - first] = 1; }""")
    for patience, threads, faults in (1e-9, 32, []), (1, 64, ["out-of-bounds"]):
        monkeypatch.setattr(back_ends, "PATIENCE", patience)
        t = traced(f[1, threads], np.zeros(1, np.int32), np.zeros(33, np.int32))
        assert [fault.kind for fault in t.faults] == faults


@pytest.mark.slow
@pytest.mark.parametrize("case", [*EXACT, *APPROXIMATE], ids=lambda case: case.name)
def test_every_captured_instruction_has_the_same_bits(both, case):
    compiled = lab.compile(case.source)
    both(lambda: case.run(compiled))


QUICK = ["matmul/tiled", "matvec/warp_per_row"]
OTHERS = ["matmul/naive", "matmul/register_tiles", "matmul/double_buffered", "matmul/pipelined"]
OTHERS += ["matvec/block_tree", "tensor/wmma_direct", "tensor/wmma_tiled", "tensor/mma_stages"]


@pytest.mark.parametrize(
    "name", [*QUICK, *(pytest.param(n, marks=pytest.mark.slow) for n in OTHERS)]
)
def test_the_courses_kernels_need_no_interpreter(both, uninterpreted, name):
    shape = (150, 131) if name.startswith("matvec") else (150, 131, 70)

    def work():
        a, b, out = operands(shape, np.float16 if name.startswith("tensor") else np.float32)
        lab.launcher(name)(a, b, out)
        return [out.get()]

    assert not both(work).faults


def long_launch(body, blocks=1, threads=1, n=1 << 20, written=None):
    x, y = lab.empty(n), lab.to_device(np.ones(n, np.float32))
    fill = kernel("__global__ void g(float* x, int n) { for (int i = 0; i < n; ++i) x[i] = 1; }")
    fill[1, 1](x, written or n)
    f = kernel(f"""__global__ void f(float* x, float* y, int n) {{ __shared__ float s[64];
        int t = threadIdx.x, me = blockIdx.x * blockDim.x + t; s[t % 64] = 0; __syncthreads();
        {body} }}""")
    return traced(f[blocks, threads], x, y, n), y.get()


def test_one_thread_adds_a_million_pairs(uninterpreted):
    t, y = long_launch("for (int i = 0; i < n; ++i) y[i] += x[i];")
    assert not t.faults and not t.caveats and (y == 2).all() and t.counts.flops == 1 << 20


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "words", "body", "options"),
    [
        ("out-of-bounds", "x[1048576]", "for (int i = 0; i <= n; ++i) y[0] += x[i];", {}),
        ("out-of-bounds", "x[-1]", "for (int i = 0; i < n; ++i) y[i] += x[i - 1];", {}),
        ("uninitialized-read", "x[1]", "while (t < n) y[0] = x[t++];", {"written": 1}),
        ("uninitialized-read", "x[900000]", "while (t < n) y[0] = x[t++];", {"written": 900_000}),
        (
            "race",
            "s[",
            "for (int i = t; i < n; i += 64) { y[i] = s[t]; __syncthreads(); s[t] = x[i];"
            " if (i > n - 999) y[i] += s[t ^ 32]; __syncthreads(); }",
            {"threads": 64, "n": 1 << 22},
        ),
    ],
)  # fmt: skip
def test_a_fault_after_very_many_iterations_is_found(kind, words, body, options):
    t, y = long_launch(body, **options)
    (fault,) = t.faults
    assert (fault.kind, fault.line) == (kind, 3) and words in fault.message


def test_a_loop_that_is_endless_only_late_in_one_block_is_named(monkeypatch):
    monkeypatch.setattr(back_ends, "FIRST_FUEL", 10**6)
    body = """for (int i = 0; i < 4000; ++i) y[me] += x[i];
        while (me == 777 && n > 0) y[me] += 1;"""
    (fault,) = long_launch(body, 32, 32)[0].faults
    assert (fault.kind, fault.line, fault.block) == ("endless-loop", 4, (24, 0, 0))


@pytest.mark.slow
def test_two_blocks_of_thousands_race_in_a_large_array():
    body = "y[me == 3000001 ? 2000003 : me] = me;"
    (fault,) = long_launch(body, 1 << 15, 256, n=1 << 23)[0].faults
    assert fault.kind == "race" and "y[2000003]" in fault.message
    assert "block 11718" in fault.message and "block 7812" in fault.message


def test_a_fault_in_a_launch_too_long_to_interpret_leaves_the_arrays(monkeypatch):
    monkeypatch.setattr(first_pass, "MOST_WORK", 1e6)
    for name in ("_SMALL", "_JUDGED", "_COUNTED"):
        monkeypatch.setattr(search, name, 1e6)
    monkeypatch.setattr(back_ends, "PATIENCE", 0)
    a, b, _ = operands((96, 96, 96))
    launcher = launcher_for("matmul/tiled", lab.load("bugs/case_7")["case_7"])
    t = traced(launcher, a, b, out := lab.zeros((96, 96)))
    assert t.faults[0].kind == "race" and "At least" in t.faults[0].message
    assert not out.get().any() and "as they were" in t.caveats[0]


def test_a_block_that_prints_is_interpreted_among_the_compiled(both, capsys):
    f = kernel("""__global__ void f(int* out) { int me = blockIdx.x * 64 + threadIdx.x;
        out[me] = me; if (me == 200) printf("here %d", me); }""")

    def work():
        f[9, 64](out := np.zeros(576, np.int32))
        return [out]

    both(work)
    assert capsys.readouterr().out.count("here 200") == 1


def test_a_loop_that_prints_from_every_block_is_still_searched(monkeypatch):
    monkeypatch.setattr(back_ends, "PATIENCE", 0)
    monkeypatch.setattr(first_pass, "_LEFT_WORK", 1)
    t, y = long_launch('if (!t) printf("."); if (me > 99) y[me / 2] = me;', 8, 32, n=999)
    assert [fault.kind for fault in t.faults] == ["race"] and y[50] > 99


@pytest.fixture
def passes_made(monkeypatch):
    """The compiled passes, each of which has three cores. Earlier blocks often start later."""
    work, delays = passes.Worker.run, itertools.cycle([0.004, 0.002, 0])
    monkeypatch.setattr(passes.Worker, "run", lambda *args: time.sleep(next(delays)) or work(*args))
    monkeypatch.setattr(passes, "cpu_cores", lambda: 3)
    monkeypatch.setattr(passes, "_ALONE", 0)
    made, run = [], back_ends.run_compiled
    monkeypatch.setattr(back_ends, "run_compiled", lambda task: made.append(run(task)) or made[-1])
    return made


@pytest.mark.parametrize(
    "update",
    [
        "int old = *y, was; do was = old; while ((old = atomicCAS(y, was, 3 * was + v)) != was)",
        "*y = 3 * *y + v",
        pytest.param(
            "cuda::atomic_ref<int, cuda::thread_scope_device> a(*y); a.store(3 * a.load() + v)",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_every_core_helps_where_blocks_see_each_others_updates(both, passes_made, update):
    f = kernel(f"""{"#include <cuda/atomic>" * ("cuda::" in update)}
    __global__ void f(const int* x, int* y) {{ int v = 0;
        for (int i = 0; i < 9; ++i) v += x[i] * blockIdx.x;
        if (threadIdx.x == 0) {{ {update}; }} }}""")

    def work():
        y = lab.zeros(1, np.int32)
        as_buffer(y).allocation.may_race = "atomic" not in update
        f[40, 32](KEYS, y)
        return [y.get()]

    assert not both(work).faults and len(passes_made[0].workers) == 3


@pytest.mark.parametrize(
    "update",
    [f"{first}atomicAdd(sum, x[me])" for first in ("", "x[me] = ", "sum[1 + me] = 0, ")],
)
def test_every_core_helps_with_atomics_and_keeps_their_order(monkeypatch, passes_made, update):
    monkeypatch.setattr(back_ends, "PATIENCE", 0)
    monkeypatch.setattr(workers, "UPDATES", 16)  # so that logs fill up
    f = kernel(f"""__global__ void f(float* x, float* sum) {{
        for (int i = 0; i < 4; ++i) {{
            int me = blockIdx.x * 256 + threadIdx.x / 32 * 128 + i * 32 + threadIdx.x % 32;
            {update}; }} }}""")
    x, total = np.random.default_rng(0).random((256, 256), np.float32), np.zeros(1 + 2**16, "f4")
    in_turn = x[[0, 255, *range(1, 255)]].cumsum()[-1]
    f[256, 64](x, total)
    assert total[0] == in_turn and len(passes_made[0].workers) == 3


def test_work_is_not_judged_by_one_unusual_block(monkeypatch):
    monkeypatch.setattr(passes, "MOST_WORK", 1e8)
    loop = "for (int i = 0; i < {}; ++i) y[me] += x[i];"
    assert long_launch(loop.format("(me ? 2 : 99999)"), 4096, 64)[1][0] == 100_000
    with pytest.raises(lab.Unsupported, match="too large"):
        long_launch(loop.format("(me < 64 ? 0 : 999)"), 4096, 64)


def test_stop_ends_compiled_code_and_restores_the_arrays(monkeypatch):
    run = passes.Worker.run

    def interrupted(self, blocks):
        threading.Timer(0.1, _thread.interrupt_main).start()
        return run(self, blocks)

    f = kernel("""__global__ void f(float* y, int n) {
        while (y[0] < n) y[0] += 1; }""")
    monkeypatch.setattr(passes.Worker, "run", interrupted)
    monkeypatch.setattr(back_ends, "FIRST_FUEL", 10**12)
    with pytest.raises(KeyboardInterrupt, match="line 2 of `f`"):
        f[1, 1](y := lab.zeros(1), 10**9)  # 2**24 + 1 is 2**24
    assert not y.get().any()


@pytest.mark.slow
@pytest.mark.parametrize("cpu", ["haswell", "x86-64"])
def test_it_runs_without_avx_512(cpu):
    if jit._llvm().get_process_triple()[:6] != "x86_64":
        pytest.skip("not an x86-64 machine")
    chosen = "interpreter[matmul/tiled or interpreter[matvec or wmma_direct or bits[ptx_f32]"
    code = f"""import pytest
from matmul_lab.devices.simulator.native.tracing import jit
jit._processor = lambda: ({cpu!r}, "")
raise SystemExit(pytest.main([{__file__!r}, "-k", {chosen!r}]))"""
    assert " passed" in python(code).stdout


@pytest.mark.slow
def test_it_compiles_for_arm(monkeypatch):
    llvm, texts, module_text = jit._llvm(), [], jit.module_text
    monkeypatch.setattr(back_ends, "PATIENCE", 0)
    monkeypatch.setattr(
        jit, "module_text", lambda code: texts.append(module_text(code)) or texts[-1]
    )
    source = lab.source("tensor/wmma_direct") + "// a kernel of its own"
    traced(launcher_for("tensor/wmma_direct", kernel(source)), *operands((32, 32, 32), np.float16))
    traced(kernel(random_kernel(1) + "// too")[5, (16, 5)], *np.zeros((2, 400), np.int32), KEYS, 3)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    arm = llvm.Target.from_triple("arm64-apple-macosx").create_target_machine("apple-m1", opt=1)
    assert len(texts) >= 4 and all(arm.emit_object(llvm.parse_assembly(text)) for text in texts)
