"""The language's features, the simulator's limits, and control flow against plain Python."""

import gc
import random

import numpy as np
import pytest

import matmul_lab as lab
from support import kernel, operands, traced

pytestmark = pytest.mark.usefixtures("simulator")


def test_device_functions_structs_constants_and_local_arrays():
    out = np.zeros(8, np.float64)
    kernel("""
        __constant__ double weights[3] = {1, 10, 100};
        struct Pair { double a; int b; };
        __device__ __noinline__ Pair swap(Pair p) { return {(double)p.b, (int)p.a}; }
        __global__ void f(double* out) {
            int t = threadIdx.x; double mine[3];
            for (int i = 0; i < 3; ++i) mine[i] = weights[i] * t;
            Pair p = swap({mine[t % 3], 5});
            out[t] = p.a + p.b;
        }""")[1, 8](out)
    assert out.tolist() == [5 + 10 ** (t % 3) * t for t in range(8)]


def test_atomics_return_each_old_value_once():
    counter, tickets = np.zeros(2, np.int32), np.zeros(300, np.int32)
    kernel("""__global__ void f(int* c, int* tickets) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        tickets[i] = atomicAdd(c, 1); atomicMax(c + 1, i); }""")[3, 100](counter, tickets)
    assert counter.tolist() == [300, 299] and sorted(tickets) == list(range(300))


def test_a_device_variable_lasts_between_launches():
    bump, out = (
        kernel("__device__ int n = 5; __global__ void f(int* o) { *o = ++n; }"),
        np.zeros(1, "i4"),
    )
    bump[1, 1](out)
    bump[1, 1](out)
    assert out[0] == 7


@pytest.mark.parametrize("clock", ["clock64()", "clock()"])
def test_a_loop_that_waits_for_the_clock_ends(clock):
    out = np.zeros(1, np.int64)
    kernel(f"""__global__ void f(long long* out) {{
        long long began = {clock}, now;
        do now = {clock}; while (now - began < 1000000000);
        *out = now - began; }}""")[1, 1](out)
    assert out[0] >= 10**9


def test_printf(capsys):
    kernel(r"""__global__ void f(float x) {
        printf("%d %5.2f %s %c %lld %x%%\n", -(int)threadIdx.x, x,
               "hi", 'a', 1LL << 40, 255); }""")[1, 2](1.5)
    assert capsys.readouterr().out == "".join(f"{-t}  1.50 hi a {2**40} ff%\n" for t in (0, 1))


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("*a = (long long)malloc(8);", "malloc"),
        ("*a = fib(*a);", "recursive"),
        ("*a = tex1Dfetch<int>(*a, 0);", "texture"),
    ],
)
def test_what_cannot_run_is_refused_by_name_and_line(statement, name):
    source = f"""__device__ int fib(int n) {{ return n < 2 ? n : fib(n - 1) + fib(n - 2); }}
        __global__ void f(long long* a) {{
        {statement} }}"""
    with pytest.raises(lab.Unsupported, match=f"line {1 if name == 'recursive' else 3}: .*{name}"):
        kernel(source)[1, 1](lab.zeros(1, np.int64))


@pytest.mark.parametrize("is_enabled", [True, False])
def test_loading_leaves_the_garbage_collector_as_it_was(is_enabled):
    try:
        (gc.enable if is_enabled else gc.disable)()
        kernel("__global__ void f(long long* a) { *a = 1; }")[1, 1](lab.zeros(1, np.int64))
        assert gc.isenabled() == is_enabled
        with pytest.raises(lab.Unsupported):
            kernel("__global__ void f(long long* a) { *a = (long long)malloc(8); }")[1, 1](
                lab.zeros(1, "i8")
            )
        assert gc.isenabled() == is_enabled
    finally:
        gc.enable()


def test_too_much_is_refused_and_nothing_is_written():
    a, out = lab.zeros((4096, 8192)), lab.to_device(np.ones((4096, 4096), np.float32))
    with pytest.raises(lab.Unsupported, match="too large"):
        lab.launcher("matmul/tiled")(a, lab.zeros((8192, 4096)), out)
    assert out.get().all()
    with pytest.raises(lab.Unsupported, match="2,560 MB"):
        lab.zeros((32768, 32768))
    with pytest.raises(lab.Unsupported, match="threads"):
        lab.load("basics/hello")["hello"][2**30, 1024]()


def test_an_interrupt_leaves_the_arrays_as_they_were(monkeypatch):
    def interrupt(self, fraction):
        raise KeyboardInterrupt

    a, b, _ = operands((40, 40, 40))
    out = lab.zeros((40, 40))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("matmul_lab.display.progress.Progress.update", interrupt)
        lab.matmul(a, b, out=out)
    assert not out.get().any()
    np.testing.assert_allclose(lab.matmul(a, b), a @ b, atol=1e-4)


def random_code(rng, depth, in_loop=False):
    """The same random statements, as lines of C++ and of Python."""
    c, python = [], []
    for _ in range(rng.randint(1, 3)):
        test = f"(v + t * {rng.randint(0, 5)}) % {rng.randint(2, 5)} == 0"
        form = rng.choice(["if", "loop", "leave"]) if depth else "set"
        if form == "leave":
            word = rng.choice(["break", "continue"]) if in_loop else "return"
            c.append(f"if ({test}) {word};")
            python += [f"if {test}: {word}"]
        elif form == "if":
            (c1, p1), (c2, p2) = (random_code(rng, depth - 1, in_loop) for _ in range(2))
            c += [f"if ({test}) {{", *c1, "} else {", *c2, "}"]
            python += [f"if {test}:", *(f" {x}" for x in p1), "else:", *(f" {x}" for x in p2)]
        elif form == "loop":
            (c1, p1), turns = random_code(rng, depth - 1, True), f"t % {rng.randint(2, 6)}"
            c += [f"for (int i{depth} = 0; i{depth} < {turns}; ++i{depth}) {{", *c1, "}"]
            python += [f"for _ in range({turns}):", *(f" {x}" for x in p1)]
        step = f"out[t] = v = (v * {rng.randint(2, 9)} + t) % 1009"
        c.append(step + ";")
        python.append(step)
    return c, python


@pytest.mark.parametrize("seed", range(12))
def test_diverging_threads_each_follow_their_own_path(seed):
    c, python = random_code(random.Random(seed), depth=3)
    head = "__global__ void f(int* out) { int t = blockIdx.x * 40 + threadIdx.x, v = t;"
    out, expected, scope = np.zeros(120, np.int32), [0] * 120, {}
    assert not traced(kernel("\n".join([head, *c, "}"]))[3, 40], out).faults
    exec("\n ".join(["def f(out, t, v):", *python]), scope)
    for t in range(120):
        scope["f"](expected, t, t)
    assert out.tolist() == expected
