"""The way that `lab.matmul` chooses, for GPUs of every kind."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest

import stand_in
from matmul_lab import bfloat16
from matmul_lab.devices.gpu import Gpu
from matmul_lab.gemm import choice, costs, parts, speeds
from matmul_lab.gemm.forms import Layout, Product
from matmul_lab.gemm.sources import constants_of
from matmul_lab.gemm.variants import variants
from matmul_lab.launch.kernel import cdiv, definition_of
from matmul_lab.runtime import calibrations, specs

H100 = speeds.calibrated(calibrations.find("H100"))
# From the data sheets.
T4 = replace(
    H100, spec=specs.T4, clock_ghz=1.59, float32=64, float64=2, tensor=512,
    dram_bytes_per_ns=290, l2_bytes_per_ns=1300,
)  # fmt: skip
RTX_3090 = replace(
    H100, spec=specs.named("RTX 3090"), clock_ghz=1.7, float64=2, tensor=256,
    dram_bytes_per_ns=840, l2_bytes_per_ns=2500,
)  # fmt: skip
TYPES = [np.dtype(name) for name in ("f2", "f4", "f8", "i4")] + [bfloat16.dtype()]


def on(gpu):
    return speeds.Target(gpu, True, gpu.spec.block_shared_bytes)


def best(gpu, *shape, dtype="f4", **layouts):
    return choice.best(Product(*shape, np.dtype(dtype), **layouts), on(gpu))


@pytest.mark.parametrize(
    ("gpu", "dtype", "kernel"),
    [
        (H100, "f2", "any_tile"),
        (RTX_3090, "f2", "mma_stages"),
        (T4, "f2", "mma_swizzled"),
        (H100, "f8", "mma_stages"),
        (RTX_3090, "f8", "split_k"),
    ],
)
def test_each_gpu_gets_the_best_kernel_that_it_can_run(gpu, dtype, kernel):
    assert best(gpu, 4096, 4096, 4096, dtype=dtype).variant.name == kernel


def test_large_floats_keep_the_pipeline():
    for n in (2048, 4096, 4095, 8192):
        assert best(H100, n, n, n).variant.name in ("pipelined", "stream_k")


def test_a_smaller_gpu_needs_fewer_blocks():
    def blocks(gpu, M, N, K):
        way = best(gpu, M, N, K)
        return cdiv(M, way.variant.tile[0]) * cdiv(N, way.variant.tile[1]) * way.parts

    for shape in [(256, 256, 256), (64, 64, 65536)]:
        assert 30 <= blocks(T4, *shape) < blocks(H100, *shape)


def test_slow_launches_count_against_a_second_kernel():
    assert best(H100, 16, 16, 10_000).parts > 1
    assert best(replace(H100, launch_ns=1e6), 16, 16, 10_000).parts == 1


@pytest.mark.parametrize("gpu", [H100, RTX_3090, T4], ids=lambda gpu: gpu.spec.name)
def test_any_product_has_a_way_within_the_limits(gpu):
    rng = random.Random(0)
    for _ in range(300):
        M, N, K = (max(1, int(2 ** rng.uniform(0, 19)) & rng.choice((-1, -8, -64))) for _ in "MNK")
        stack, dtype = rng.choice((1, 1, 3, 500)), rng.choice(TYPES)
        a, b = (Layout(rng.random() < 0.3, stack > 1, rng.random() < 0.8) for _ in "AB")
        product = Product(M, N, K * (rng.random() < 0.95), dtype, a, b, rng.random() < 0.8, stack)
        way = choice.best(product, on(gpu))
        assert way.nanoseconds < np.inf and costs.blocks_each(way.variant, gpu) > 0, product
        sums = way.parts * stack * M * N
        assert way.parts == 1 or sums <= 2 * gpu.spec.multiprocessors * 128 * 128
        phases = cdiv(product.K, way.variant.tile[2])
        assert way.parts == 1 or (way.parts - 1) * cdiv(phases, way.parts) < phases  # none is empty
        if not (gpu is T4 and bfloat16.is_one(dtype)):  # the search leaves out no better way
            assert way.nanoseconds == min(w.nanoseconds for w in choice.ways(product, on(gpu)))


@pytest.mark.slow
@pytest.mark.parametrize("variant", [v for v in variants() if v.name == "any_tile"], ids=str)
def test_the_compiler_leaves_hoppers_products_asynchronous(variant):
    """It only warns if it makes each wgmma wait for the last, which costs up to a fifth."""
    kernel = parts.course_kernel(variant.file, **variant.settings)
    assert "serialized" not in definition_of(kernel).program_for(None).cubin(90).log


def test_a_huge_ragged_matrix_is_not_copied():
    assert best(H100, 4095, 4093, 4097, dtype="f2").copies == (True, True)
    assert best(H100, 40_001, 40_001, 40_001, dtype="f2").copies == (False, False)


def test_a_gpu_is_known_by_its_calibration_or_else_by_its_driver(monkeypatch, tmp_path):
    t4 = {13: 1_590_000, 36: 5_001_000, 37: 256, 87: 32}
    monkeypatch.setattr(Gpu, "attribute", lambda self, number: t4[number])
    monkeypatch.setattr(calibrations, "user_folder", lambda: tmp_path)
    stand_in.install(monkeypatch, "Tesla T4", 75)
    guessed = speeds.target().speeds
    assert (guessed.clock_ghz, guessed.float32, guessed.float64) == (1.59, 64, 2)
    assert guessed.dram_bytes_per_ns == pytest.approx(0.9 * 320, rel=0.01)

    stored = json.loads(min(calibrations.PACKAGED.glob("*.json")).read_bytes())
    stored["rates"]["clock_ghz"] = 0.585
    (tmp_path / "t4.json").write_text(json.dumps(stored | {"gpu": "Tesla T4"}))
    stand_in.install(monkeypatch, "Tesla T4", 75)
    assert (speeds.target().speeds.clock_ghz, speeds.target().speeds.spec.arch) == (0.585, 75)


@pytest.mark.parametrize("name", ["split_k", "mma_stages", "any_tile"])
def test_the_stored_needs_are_the_kernels_own(name):
    """One of each kind. If this fails, run `python benchmarks/tune.py needs`."""
    variant = next(v for v in variants() if v.name == name and "float64" not in v.types)
    c = constants_of(parts.course_kernel(variant.file, **variant.settings))
    assert (variant.threads, variant.shared_bytes) == (c["THREADS"], c["SHARED_BYTES"])
