"""Sources that need a newer GPU, the course's headers, and the C++ that such sources use."""

import pytest

import matmul_lab as lab
from matmul_lab.compiler import headers, toolchain
from matmul_lab.compiler.cuda_cpp import compile_module

ASYNC = 'asm volatile("cp.async.commit_group;");'
WGMMA = 'asm volatile("wgmma.fence.sync.aligned;");'
CLUSTER = "__cluster_dims__(2, 1, 1)"


def source(body="", attribute="", before=""):
    return f"{before}\n__global__ void {attribute} f(int* a) {{ {body} }}"


def program(text):
    return compile_module(text, {}).kernels["f"]


@pytest.mark.parametrize(
    ("text", "needs"),
    [
        (source(f"\n#if __CUDA_ARCH__ >= 900\n{WGMMA}\n#endif\n"), "75"),
        (source(ASYNC), "80"),
        (source("*a = __reduce_add_sync(~0u, *a);"), "80"),
        (source(ASYNC, before="template <int N = 1>"), "80"),
        (source('asm volatile("cp.async.bulk.commit_group;");'), "90"),
        (source(ASYNC, CLUSTER), "90"),
        (source(f"if (sizeof(int) == 2) {WGMMA}"), "75"),
        (source(before="#if __CUDA_ARCH__ < 860\n#error too old\n#endif"), "86"),
        (f"#if __CUDA_ARCH__ >= 800{source()}\n#endif", "80"),
        (
            source('short h; asm("cvt.rn.satfinite.e4m3x2.f32 %0, 1.0, 1.0;" : "=h"(h)); *a = h;'),
            "89",
        ),
        (source(WGMMA, CLUSTER), "90a"),
    ],
)
def test_the_lowest_architecture_is_found(text, needs):
    found = program(text)
    assert str(found.needs) == needs and f".target sm_{needs}\n" in found.ptx().text
    assert found.cubin(90).image


def test_an_architecture_past_hopper_is_found():
    text = source('asm volatile("tcgen05.fence::before_thread_sync;");')
    assert str(program(text).needs) == "100a"


@pytest.mark.parametrize(
    ("header", "body", "is_asynchronous"),
    [
        ("cuda_pipeline.h", "__pipeline_memcpy_async(s, a, 4); __pipeline_commit();", True),
        ("cuda_pipeline.h", "", False),
        (
            "cuda/pipeline",
            "auto p = cuda::make_pipeline(); cuda::memcpy_async(s, a, 4, p); p.producer_commit();",
            True,
        ),
    ],
)
def test_the_simulator_is_shown_the_copies_that_a_t4_would_not_make(header, body, is_asynchronous):
    found = program(source(f"__shared__ int s[1]; {body} *a = *s;", before=f"#include <{header}>"))
    assert str(found.needs) == "75" and "cp.async" not in found.module.text()
    assert {"cp.async" in found.ptx(checking).text for checking in (0, 1)} == {is_asynchronous}


def test_an_ordinary_error_is_not_tried_on_newer_architectures(monkeypatch):
    tried, run = set(), toolchain.run
    monkeypatch.setattr(toolchain, "run", lambda *args: tried.add(args[1].arch) or run(*args))
    for body in ("*a = cluster_size;", 'asm("bogus;");'):
        with pytest.raises(lab.CompileError):
            lab.compile(source(body))
    assert tried == {"75"}


def test_an_error_in_a_hopper_source_is_reported_alone():
    with pytest.raises(lab.CompileError, match='^line 2: identifier "b" is undefined[^:]*$'):
        lab.compile(source("*a = b;", CLUSTER))


def test_resources_name_what_is_needed():
    f = lab.compile(source(WGMMA))["f"]
    assert f.resources("H100").registers
    with pytest.raises(lab.InputError, match="needs sm_90a.*H100.*T4"):
        f.resources("T4")


@pytest.mark.parametrize("text", [source(WGMMA), source("*a = 1;", CLUSTER)])
def test_the_simulator_runs_them(text):
    with lab.trace() as t:
        lab.compile(text)["f"][2, 128](lab.zeros(1, "i4"))
    assert t.counts.blocks == 2 and not t.faults


def test_cudas_own_tensor_map_and_wrappers_ask_for_hopper():
    (f,) = lab.compile("""#include <cuda.h>
        #include <cuda/barrier>
        __global__ void f(const __grid_constant__ CUtensorMap map) {
            cuda::device::experimental::fence_proxy_async_shared_cta(); }""").values()
    with lab.trace() as t:
        f[1, 1](lab.tensor_map(lab.zeros((8, 8)), (8, 8)))
    assert t.counts.launches == 1 and not t.faults


def test_a_header_counts_in_the_fingerprint_of_what_includes_it(tmp_path, monkeypatch):
    monkeypatch.setattr(headers, "KERNELS", tmp_path)
    (tmp_path / "any").mkdir()
    (tmp_path / "any" / "outer.cuh").write_text('#include "inner.cuh"\n#include <cstdint>')
    user = source("*a = seven();", before='#include "outer.cuh"\n#include "inner.cuh"')

    def fingerprints(value):
        inner = f"#pragma once\n__device__ inline std::uint32_t seven() {{ return {value}; }}"
        (tmp_path / "any" / "inner.cuh").write_text(inner)
        return program(user).fingerprint, program(source(before='#include "own.cuh"')).fingerprint

    first, commented, changed = map(fingerprints, ("7", "7 /* seven */", "8"))
    assert first == commented and first[0] != changed[0]
    assert first[1] == changed[1] == program(source()).fingerprint


def test_the_declarations_of_a_hopper_kernel():
    found = program("""#include <mma.h>
        using namespace nvcuda;
        struct alignas(64) TensorMap { unsigned long long opaque[16]; };
        constexpr int ROWS = 64, BYTES = ROWS * sizeof(half);
        struct Stage { half a[ROWS]; __device__ half* first() { return a; } };
        static_assert(sizeof(Stage) == BYTES, "no padding");
        __global__ void __cluster_dims__(2, 1, 1) __launch_bounds__(384, 1)
        f(const __grid_constant__ TensorMap a, half* out, Stage other) {
            extern __shared__ __align__(1024) char raw[];
            struct alignas(8) Pair { int x; int y; };
            wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
            static_assert(ROWS % 8 == 0);
            *out = *reinterpret_cast<Stage*>(raw)->first();
        }""")
    kinds = [(p.name, p.is_tensor_map) for p in found.parameters]
    assert kinds == [("a", True), ("out", False), ("other", False)]
    assert found.ptx(checking=True).text


def test_a_top_level_assertion_is_checked_and_changes_no_fingerprint():
    def asserting(claim):
        return source("*a = N;", before=f"const int N = 6;\nconstexpr int TWICE = 2 * N;\n{claim}")

    with pytest.raises(lab.CompileError, match="line 3.*whole"):
        lab.compile(asserting('static_assert(TWICE % 8u == 0, "whole");'))
    claims = ["", "static_assert(TWICE == 12);", "static_assert(std::is_same_v<FILE, FILE>);"]
    assert len({program(asserting(claim)).fingerprint for claim in claims}) == 1
