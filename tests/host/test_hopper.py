"""Whole programs for Hopper: tensor maps from the driver, and clusters given at the launch."""

import ctypes
import hashlib
import math
import struct
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import matmul_lab as lab
import stand_in
from matmul_lab.devices import driver
from matmul_lab.devices.gpu import Gpu
from matmul_lab.timing.stopwatches import Measured

PROGRAM = r"""
#include <cudaTypedefs.h>
#include <cuda/barrier>
#include <string>
#include <vector>
using barrier = cuda::barrier<cuda::thread_scope_block>;
namespace cde = cuda::device::experimental;
constexpr int ROWS = 6, COLS = 10, PITCH = 12;
struct Shared { alignas(128) float tile[4][8]; barrier full; };
struct Given { float* out; CUtensorMap map; };
__constant__ CUtensorMap constant;

template <CUtensorMapSwizzle SWIZZLE>
__device__ void fetch(const CUtensorMap* map, float* out, int bytes) {
#if __CUDA_ARCH__ >= 900
    extern __shared__ __align__(128) char memory[];
    Shared& s = *reinterpret_cast<Shared*>(memory);
    init(&s.full, 1);
    cde::fence_proxy_async_shared_cta();
    cde::cp_async_bulk_tensor_2d_global_to_shared(s.tile, map, 4, 4, s.full);
    s.full.wait(cuda::device::barrier_arrive_tx(s.full, 1, bytes));  // waits
    for (int i = 0; i < bytes / 4; ++i) out[i] = s.tile[i / 8][i % 8];
#endif
}
#define FETCH fetch<CU_TENSOR_MAP_SWIZZLE_NONE>
__global__ void by_value(const __grid_constant__ CUtensorMap map, float* out, int bytes) {
    FETCH(&map, out, bytes);
}
__global__ void in_struct(const __grid_constant__ Given g) { FETCH(&g.map, g.out, 128); }
__global__ void by_pointer(const CUtensorMap* map, float* out) {
    FETCH(map ? map : &constant, out, 128);
}
__global__ void ranks(float* out) {
    unsigned rank;
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    out[blockIdx.x] = rank;
}

int main(int, char** argv) {
    std::string how = argv[1];
    std::vector<float> host(ROWS * PITCH), result(32);
    for (int i = 0; i < ROWS * PITCH; ++i) host[i] = i;
    float *matrix, *out, ms;
    cudaMalloc(&matrix, 4 * ROWS * PITCH), cudaMalloc(&out, 128), cudaMemset(out, 0, 128);
    cudaMemcpy(matrix, host.data(), 4 * ROWS * PITCH, cudaMemcpyHostToDevice);
    PFN_cuTensorMapEncodeTiled encode;
    cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", (void**)&encode, cudaEnableDefault);
    cuuint64_t shape[] = {COLS, ROWS}, strides[] = {4u * (how == "stride" ? COLS : PITCH)};
    cuuint32_t box[] = {how == "row" ? 6u : how == "swizzle" ? 16u : 8u, how == "box" ? 257u : 4u};
    cuuint32_t steps[] = {1, how == "skip" ? 2u : how != "step"};
    auto type = CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
    float* start = how == "host" ? host.data() : matrix + (how == "address");
    auto swizzle = CUtensorMapSwizzle(how == "swizzle");
    auto fill = CUtensorMapFloatOOBfill(how == "nan");
    CUtensorMap map, *copy;
    auto status = encode(&map, type, 2, start, shape, strides, box, steps, {}, swizzle, {}, fill);
    const char* name;
    if (status) return cuGetErrorName(status, &name), printf("%s %d", name, cudaGetLastError()), 0;
    cudaMalloc(&copy, sizeof map), cudaMemcpy(copy, &map, sizeof map, cudaMemcpyHostToDevice);
    cudaMemcpyToSymbol(constant, &map, sizeof map);
    cudaLaunchAttribute cluster{cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {unsigned(atoi(argv[1])), 1, 1};
    cudaLaunchConfig_t config{32, 1, 0, 0, &cluster, 1};
    cudaFuncSetAttribute(ranks, cudaFuncAttributeNonPortableClusterSizeAllowed, how == "16+");
    if (how == "most") cudaOccupancyMaxPotentialClusterSize((int*)&cluster.val, ranks, &config);
    int bytes = how == "bytes" ? 256 : how == "skip" ? 64 : 128;
    cudaEvent_t before, after;
    cudaEventCreate(&before), cudaEventCreate(&after), cudaEventRecord(before);
    if (cluster.val.clusterDim.x) {
        if (cudaError_t error = cudaLaunchKernelEx(&config, ranks, out)) return error % 256;
    } else if (how == "struct") in_struct<<<1, 1, sizeof(Shared)>>>({out, map});
    else if (how == "global" || how == "constant" || how == "again") {
        by_pointer<<<1, 1, sizeof(Shared)>>>(how == "constant" ? nullptr : copy, out);
        if (how == "again") cudaMemset(matrix, 0, 4 * ROWS * PITCH);
        if (how == "again") by_pointer<<<1, 1, sizeof(Shared)>>>(copy, out);
    } else by_value<<<1, 1, sizeof(Shared)>>>(map, out, bytes);  // launches
    cudaEventRecord(after), cudaEventSynchronize(after), cudaEventElapsedTime(&ms, before, after);
    cudaMemcpy(result.data(), out, 128, cudaMemcpyDeviceToHost);
    cudaDeviceProp gpu;
    cudaGetDeviceProperties(&gpu, 0);
    printf("%d %g", gpu.major, ms);
    for (float x : result) printf(" %g", x);
    cudaFree(matrix), cudaFree(out), cudaFree(copy);
}
"""


def line_of(mark):
    return next(n for n, line in enumerate(PROGRAM.split("\n"), 1) if mark in line)


def corner(fill):
    """The box at row 4 and column 4, which hangs over both edges and ends inside 16 bytes."""
    box = ((row, col) for row in range(4, 8) for col in range(4, 12))
    return [12 * row + col if row < 6 and col < 10 else fill for row, col in box]


def values(run):
    assert run and not run.warnings, run
    return [float(word) for word in run.output.split()[2:]]


@pytest.mark.parametrize("how", ["value", "struct", "global", "constant"])
def test_a_map_works_wherever_it_is_put(how, simulator):
    assert values(lab.run(PROGRAM, [how])) == corner(0)


@pytest.mark.slow
def test_a_map_may_fill_with_nan(simulator):
    assert values(lab.run(PROGRAM, ["nan"])) == pytest.approx(corner(math.nan), nan_ok=True)


@pytest.mark.slow
def test_a_map_may_skip_rows(simulator):
    assert values(lab.run(PROGRAM, ["skip"])) == corner(0)[:8] + [0] * 24


def test_a_repeated_launch_sees_a_change_to_the_matrix_behind_its_map(simulator):
    assert values(lab.run(PROGRAM, ["again"])) == [0] * 32


def test_the_simulator_is_an_h100_with_predicted_times(simulator):
    run = lab.run(PROGRAM, ["value"])
    major, milliseconds = run.output.split()[:2]
    assert major == "9" and 0.001 < float(milliseconds) < 0.01 and "are predicted" in str(run)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "rule"),
    [
        ("stride", "globalStrides[0] is 40"),
        ("row", "boxDim[0] takes 24 bytes"),
        ("swizzle", "swizzle's 32"),
        ("box", "boxDim[1] is 257"),
        ("step", "elementStrides[1] is 0"),
        ("address", "globalAddress is 4 bytes past"),
    ],
)
def test_a_map_that_breaks_a_rule_gives_the_drivers_code_and_the_rule(how, rule, simulator):
    run = lab.run(PROGRAM, [how])
    (fault,) = run.faults
    assert run.output == "CUDA_ERROR_INVALID_VALUE 0"
    assert fault.line == line_of("status = encode") and rule in " ".join(fault.message.split())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "kind", "mark"),
    [
        ("bytes", "deadlock", "waits"),
        ("host", "host-pointer-in-kernel", "launches"),
        ("3", "failed-launch", "KernelEx"),
        ("16", "failed-launch", "KernelEx"),
    ],
)
def test_a_mistake_is_put_at_its_line(how, kind, mark, simulator):
    run = lab.run(PROGRAM, [how])
    assert (run.faults[0].kind, run.faults[0].line) == (kind, line_of(mark))
    assert kind != "failed-launch" or run.status == 912 % 256


@pytest.mark.parametrize(("how", "size"), [("4", 4), ("16+", 16), ("most", 8)])
def test_a_launch_gives_its_clusters_their_shape(how, size, simulator):
    assert values(lab.run(PROGRAM, [how])) == [block % size for block in range(32)]


@pytest.mark.slow
def test_the_host_knows_the_sizes_of_barriers_and_passes_over_other_device_types(simulator):
    source = r"""
    #include <cuda/pipeline>
    namespace lib = cuda;
    using counter = lib::atomic<int, lib::thread_scope_block>;
    struct Counted { counter n; };
    struct Shared {
        char counter;
        cuda::pipeline_shared_state<cuda::thread_scope_block, 3> state;
        cuda::barrier<cuda::thread_scope_block> barriers[3];
    };
    __global__ void compare(int size) { assert(0); printf("%d", size == sizeof(Shared)); }
    int main() { compare<<<1, 1>>>(sizeof(Shared)); cudaDeviceSynchronize(); }"""
    assert lab.run(source, defines={"NDEBUG": 1}).output == "1"


@pytest.mark.slow
def test_cublas_cuts_its_sums_as_a_tensor_core_does(simulator):
    source = r"""
    #include <cublas_v2.h>
    #include <cuda.h>
    CUtensorMap map;
    int main() {
        half* x;
        float *sum, one = 1, zero = 0;
        cudaMallocManaged(&x, 8), cudaMallocManaged(&sum, 4);
        x[0] = x[2] = 1, x[1] = 0x1p-12, x[3] = 0x1.8p-12;
        cublasHandle_t h;
        cublasCreate(&h);
        cublasGemmEx(h, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 2, &one, x, CUDA_R_16F, 1, x + 2,
            CUDA_R_16F, 2, &zero, sum, CUDA_R_32F, 1, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
        cudaDeviceSynchronize();
        printf("%a", *sum);
    }"""
    assert float.fromhex(lab.run(source).output) == 1  # the nearest float is the next one up


@pytest.mark.slow
@pytest.mark.parametrize(("ours", "theirs"), [("e4m3", "e4m3fn"), ("e5m2", "e5m2")])
def test_the_host_rounds_to_eight_bits_and_saturates(ours, theirs):
    source = r"""
    #include <cuda_fp8.h>
    int main() { for (float x; scanf("%a", &x) == 1;) printf("%a ", float(BYTE(x))); }"""
    dtype = getattr(ml_dtypes, f"float8_{theirs}")
    given = np.outer(2.0 ** np.arange(-20, 18), np.arange(-32, 33) / 16).ravel()
    text = " ".join(map(float.hex, given))
    run = lab.run(source, defines={"BYTE": f"__nv_fp8_{ours}"}, stdin=text)
    most = float(ml_dtypes.finfo(dtype).max)
    expected = given.clip(-most, most).astype(dtype).astype(float)
    assert list(map(float.fromhex, run.output.split())) == expected.tolist()


@pytest.fixture
def h100(monkeypatch):
    """A GPU that runs nothing, with a driver whose maps the simulator cannot read."""
    launched = stand_in.install(monkeypatch, "H100", 90)
    number, pointer = ctypes.c_int, ctypes.c_void_p

    @ctypes.CFUNCTYPE(number, pointer, number, number, *[pointer] * 5, *[number] * 4)
    def encode(out, element, axes, address, *_):
        ctypes.memmove(out, hashlib.sha512(str(address).encode()).digest() * 2, 128)
        return 1 if address % 16 else 0

    @ctypes.CFUNCTYPE(number, pointer, pointer, pointer, pointer)
    def launch(config, function, args, extra):
        *shape, _, attributes, count = struct.unpack("7IPPI0P", ctypes.string_at(config, 56))
        launched.append((shape, struct.unpack("i4x3I52x", ctypes.string_at(attributes, 72)), count))
        return 0

    calls = SimpleNamespace(cuTensorMapEncodeTiled=encode, cuLaunchKernelEx=launch)
    monkeypatch.setattr(driver, "_driver", lambda: calls)
    monkeypatch.setattr(Gpu, "variable", lambda *_: Gpu.memory.upload(np.zeros(128, "u1")))
    monkeypatch.setattr(Measured, "launch", lambda self, launch, run, contents: (run(), 0.0))
    monkeypatch.setattr(Measured, "copy", lambda self, size, engine, pinned, run: run() or 0.0)
    return launched


@pytest.mark.slow
@pytest.mark.parametrize("how", ["value", "struct", "global", "constant"])
def test_a_gpu_gets_the_drivers_map_once_the_simulator_has_tried_its_own(how, h100):
    run = lab.run(PROGRAM, [how])
    assert run and len(h100) == 1, run
    if how in ("value", "struct"):
        passed = h100[0][0].tobytes()[-128:]
        assert passed[:64] == passed[64:]


@pytest.mark.slow
def test_a_gpu_is_spared_a_deadlock_and_told_of_clusters(h100):
    assert [fault.kind for fault in lab.run(PROGRAM, ["bytes"]).faults] == ["deadlock"]
    assert "globalAddress" in lab.run(PROGRAM, ["address"]).faults[0].message
    assert lab.run(PROGRAM, ["4"])
    assert h100 == [([32, 1, 1, 1, 1, 1, 0], (4, 4, 1, 1), 1)]
