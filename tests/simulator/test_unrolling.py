"""Register tiles: quick to check, and with the very diagnoses that the plain code gives."""

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.devices.simulator import loader, search
from matmul_lab.devices.simulator.engine import scheduler
from support import kernel, operands, traced

TILES = """
__global__ void f(const float* A, const float* B, float* C, int M, int N, int K) {
    __shared__ __align__(16) float tile_a[2][4][32], tile_b[2][4][32];
    int t = threadIdx.x;
    auto y = [&](int i) { return t / 8 * 4 + i; };
    auto x = [&](int j) { return t % 8 * 4 + j; };
    float sum[4][4] = {};
    for (int start = 0, side = 0; start < K; start += 4, side ^= 1) {
        if (t < 32) {
            float4 four = *(const float4*)&A[t * K + start];
            tile_a[side][0][t] = four.x; tile_a[side][1][t] = four.y;
            tile_a[side][2][t] = four.z; tile_a[side][3][t] = four.w;
        } else {
            int k = t / 8 - 4;
            *(float4*)&tile_b[side][k][x(0)] = __ldg((const float4*)&B[(start + k) * N + x(0)]);
        }
        __syncthreads();
        for (int k = 0; k < 4; ++k) {
            float a[4], b[4];
            for (int i = 0; i < 4; ++i) a[i] = tile_a[side][k][y(i)];
            for (int j = 0; j < 4; ++j) b[j] = tile_b[side][k][x(j)];
            for (int i = 0; i < 4; ++i) for (int j = 0; j < 4; ++j) sum[i][j] += a[i] * b[j];
        }
    }
    for (int i = 0; i < 4; ++i) {
        if (y(i) >= M) break;
        for (int j = 0; j < 4; ++j) C[y(i) * N + x(j)] = sum[i][j];
    }
}"""
MISTAKES = [
    ("uninitialized-read", "sum[4][4] = {}", "sum[4][4]"),
    ("uninitialized-read", "sum[4][4] = {}", "sum[4][4]; if (t) memset(sum, 0, sizeof sum)"),
    ("uninitialized-read", "j < 4; ++j) b[j]", "j < 3; ++j) b[j]"),
    ("uninitialized-read", "++j) b[j]", "++j) if (t != 9) b[j]"),
    ("uninitialized-read", "tile_a[side][3][t] = four.w;", ""),
    ("out-of-bounds", "j < 4; ++j) sum", "j <= 4; ++j) sum"),
    ("out-of-bounds", "= sum[i][j]", "= sum[i][j + t / 63]"),
    ("out-of-bounds", "[k][y(i)]", "[k][y(i) + 1]"),
    ("out-of-bounds", "a[i] * b[j]", "a[i - 1] * b[j]"),
    ("misaligned", "t * K + start]", "t * K + start / 2]"),
    ("race", "__syncthreads();", ""),
    ("race", "side ^= 1", "side = 0"),
    ("barrier-divergence", "__syncthreads();", "if (t < 40) __syncthreads();"),
]


def launch(source):
    a, b, c = operands((32, 32, 12), whole=True)
    return traced(kernel(source)[1, 64], a, b, c, 32, 32, 12), a @ b, c


def test_a_register_tile_is_checked_in_few_steps(monkeypatch):
    steps, execute = [], scheduler.Scheduler.execute

    def counted(self, *args):
        has_ended = execute(self, *args)
        steps.append(self.steps)
        return has_ended

    monkeypatch.setattr(scheduler.Scheduler, "execute", counted)
    t, expected, c = launch(TILES)
    assert t.faults == [] and np.array_equal(c.get(), expected)
    assert t.counts.flops == 2 * 32 * 32 * 12
    assert steps[-1] < 2000  # several times fewer than without unrolling


@pytest.mark.parametrize(("kind", "right", "wrong"), MISTAKES)
def test_no_diagnosis_changes(monkeypatch, kind, right, wrong):
    source = TILES.replace(right, wrong)
    quick = launch(source)[0].faults
    monkeypatch.setattr(search, "load", lambda ptx, checking=False, **_: loader.load(ptx, checking))
    assert quick == launch(source)[0].faults and quick[0].kind == kind


@pytest.mark.parametrize(
    "body",
    [
        "int a = t, b = 1; for (int i = 0; i < n; ++i) { int c = a; a = b; b = c; } v = a - b;",
        "int a[3] = {1, 2, t}; int* p = t % 2 ? a : a + 1; p[1] = 7; v = a[1] * 9 + a[2];",
        "union { int i; short s[2]; } u; u.i = -t; u.s[0] = 3; v = u.i;",
        "signed char c[2] = {-3, (signed char)-t}; v = c[0] + (unsigned char)c[1] + c[1];",
        "for (int i = 0; i < 5; ++i) { if (i == t) continue; if (i > t % 7) break; v += i; }",
        "int a[3] = {t, 2, 3}; for (int& x : a) v = 5 * v + x; v += a - 1 < a;",
        "int s[2] = {}; for (int i = 0; i < 300; ++i) s[0] += i; v = s[0] + s[1];",
        "int i = 0; if (t % 2) goto in; for (; i < 3; ++i) { v += 2; in: v *= 3; }",
        "float s[2] = {1, 2}; for (int i = 0; i < t; ++i) s[0] += s[1] * s[1]; v = s[0];",
    ],
)
def test_unrolled_code_computes_what_the_optimised_build_does(body):
    """The second launch asserts, in both builds, that it gets the first one's results."""
    f = kernel(f"""__global__ void f(int* out, int n, int again) {{ int t = threadIdx.x, v = 0;
        {body}
        if (again) assert(v == out[t]); else out[t] = v; }}""")[1, 32]
    out = lab.zeros(32, np.int32)
    assert not traced(f, out, 3, 0).faults and not traced(f, out, 3, 1).faults


@pytest.mark.parametrize(
    "load",
    ["ld.global.nc", "ld.global.cs", "ld.global.nc.L1::no_allocate.L2::128B", "ld.volatile.global"],
)
def test_cache_hints_change_nothing(load):
    values, out = np.arange(128, dtype=np.float32), np.zeros(32, np.float32)
    f = kernel(f"""__global__ void f(const float* in, float* out) {{ float a, b, c, d;
        asm("{load}.v4.f32 {{%0, %1, %2, %3}}, [%4];" : "=f"(a), "=f"(b), "=f"(c), "=f"(d)
            : "l"(in + 4 * threadIdx.x));
        __stcs(out + threadIdx.x, a + b + c + d); }}""")
    t = traced(f[1, 32], values, out)
    assert not t.faults and t.counts.global_load_sectors == 16
    assert np.array_equal(out, values.reshape(32, 4).sum(axis=1))
