"""`matmul-lab calibrate`: its kernels, its arithmetic and its files."""

import dataclasses
import json

import pytest

import matmul_lab as lab
from matmul_lab import cli
from matmul_lab.runtime import calibrations as store
from matmul_lab.runtime.calibrations import find
from matmul_lab.runtime.rates import Calibration, Rates
from matmul_lab.runtime.specs import T4
from matmul_lab.timing.calibration import measure
from matmul_lab.timing.calibration.probes import Probe, Probes, Unit

NAMES = [rate.name for rate in dataclasses.fields(Rates)]
TINY = dataclasses.replace(T4, multiprocessors=1, warps=8, l2_bytes=1 << 20)


def made_up(gpu, value=1.5):
    return Calibration(gpu, "2025-01-01", T4, Rates(**dict.fromkeys(NAMES, value)))


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """An installed copy of the course, with no calibrations yet."""
    monkeypatch.setattr(store, "PACKAGED", tmp_path / "packaged")
    monkeypatch.setattr(store, "user_folder", lambda: tmp_path / "user")
    monkeypatch.setattr(store, "IS_CHECKOUT", False)
    return tmp_path


@pytest.fixture
def probes(simulator):
    return Probes(TINY, far_bytes=1 << 19).by_rate()


def test_every_rate_has_a_probe(probes):
    assert {*probes, "clock_ghz", "launch_us"} == set(NAMES)


@pytest.mark.parametrize(
    ("name", "count", "per_amount"),
    [
        ("shared_wavefronts_per_cycle", "shared_load_wavefronts", 1),
        ("l1_requests_per_cycle", "global_load_requests", 1),
        ("l1_lines_per_cycle", "global_load_sectors", 1),
        ("l2_read_gb_per_s", "global_load_sectors", 1 / 32),
        ("l2_bytes_per_cycle", "global_load_sectors", 1 / 32),
        ("l2_scattered_sectors_per_ns", "global_load_sectors", 1),
        ("l2_write_gb_per_s", "global_store_sectors", 1 / 32),
        ("l2_partial_stores_per_ns", "global_store_sectors", 1),
        ("dram_random_sectors_per_ns", "global_load_sectors", 1),
        ("dram_copy_gb_per_s", "global_store_sectors", 1 / 64),
    ],
)
def test_a_probe_does_the_amount_that_it_claims(probes, name, count, per_amount):
    with lab.trace() as trace:
        probes[name].launch(2)
    assert not trace.faults
    assert getattr(trace.counts, count) == 2 * probes[name].amount * per_amount


@pytest.mark.parametrize(
    ("unit", "expected"),
    [(Unit.NS, 5), (Unit.PER_NS, 0.2), (Unit.CYCLES, 10), (Unit.PER_CYCLE, 0.1)],
)
def test_a_fixed_cost_does_not_count(unit, expected):
    probe = Probe(lambda n: 1e-4 + 40e-9 * n, amount=8, unit=unit)  # returns its own time
    nanoseconds = measure.nanoseconds_each(probe, lambda works: [work() for work in works])
    assert measure.in_unit(nanoseconds, unit, clock_ghz=2) == pytest.approx(expected)


def test_with_no_gpu_the_command_says_so(simulator, folders, capsys):
    assert cli.main(["calibrate"]) == 1
    assert "no GPU" in capsys.readouterr().err
    assert not store.available()


@pytest.mark.parametrize("name", ["RTX 4090", "rtx4090", "4090", "NVIDIA GeForce RTX 4090"])
def test_a_stored_calibration_is_found_by_any_of_its_names(folders, name):
    store.save(made_up("NVIDIA GeForce RTX 4090 D"))
    path = store.save(calibration := made_up("NVIDIA GeForce RTX 4090"))
    assert path.parent == folders / "user"
    assert find(name) == calibration


def test_the_users_own_comes_first(folders, monkeypatch):
    store.save(made_up("NVIDIA H100 PCIe", 2.0))
    monkeypatch.setattr(store, "IS_CHECKOUT", True)
    assert store.save(made_up("NVIDIA H100 80GB HBM3", 3.0)).parent == folders / "packaged/own"
    assert find("h100").rates.clock_ghz == 2
    assert find("NVIDIA H100 80GB HBM3").rates.clock_ghz == 3


def test_calibrating_in_a_checkout_keeps_the_courses_calibration(folders, monkeypatch):
    monkeypatch.setattr(store, "IS_CHECKOUT", True)
    path = store.save(made_up("NVIDIA H200", 2.0))
    path.rename(store.PACKAGED / path.name)
    path = store.save(made_up("NVIDIA H200", 1.0))
    assert find("H200").rates.clock_ghz == 1
    path.unlink()
    assert find("H200").rates.clock_ghz == 2


@pytest.mark.parametrize("name", ["L4", "L40", "", "NVIDIA", None])
def test_an_uncalibrated_gpu_gets_the_way_to_add_it(folders, name):
    store.save(made_up("NVIDIA L40S"))
    with pytest.raises(lab.InputError, match="NVIDIA L40S.*matmul-lab calibrate") as refusal:
        find(name)
    assert str(folders / "user") in str(refusal.value)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format": 2}, "newer"),
        ({"rates": {"clock_ghz": 1}}, "damaged"),
        ({"rates": dict.fromkeys(NAMES, 0)}, "damaged"),
        ({"rates": dict.fromkeys(NAMES, "fast")}, "damaged"),
        ({"spec": None}, "damaged"),
    ],
)
def test_a_bad_file_is_named(folders, change, words):
    path = store.save(made_up("Tesla T4"))
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(lab.InputError, match=f"tesla-t4.json.*{words}"):
        find("T4")
