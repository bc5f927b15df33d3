import importlib.util
import json
import math
import os
import shutil
import subprocess
import sys
import zipfile
from unittest import mock

import psutil
import pytest

import matmul_lab as lab
import stand_in
from matmul_lab import doctor
from matmul_lab.cli import main
from matmul_lab.course import lessons
from matmul_lab.errors import SetupError
from matmul_lab.timing import recordings
from support import ROOT


def test_open_never_overwrites(tmp_path):
    folder = tmp_path / "my lessons"
    assert main(["open", str(folder), "--copy-only"]) == 0
    first, second, *_ = sorted(folder.iterdir())
    first.write_text("my work")
    second.unlink()
    assert main(["open", str(folder), "--copy-only"]) == 0
    assert first.read_text() == "my work" and second.exists()
    assert main(["open", str(first), "--copy-only"]) == 1


def test_stopping_open_stops_its_jupyterlab(tmp_path):
    server = "import os, time; time.sleep(0.2); print(os.getpid(), flush=True); time.sleep(60)"
    (tmp_path / "jupyterlab.py").write_text(server)
    command = [sys.executable, "-m", "matmul_lab", "open"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as opener:
        opener.stdout.readline()
        jupyterlab = psutil.Process(int(opener.stdout.readline()))
        opener.terminate()
        opener.wait(10)
        assert not jupyterlab.is_running()


def test_bench_labels_its_recordings(capsys, simulator):
    status, printed = main(["bench", "--json"]), json.loads(capsys.readouterr().out)
    rows, overhead = printed["timings"], printed["launch_overhead"]
    others = {f"matmul {dtype}" for dtype in ("float16", "float64", "int32")}
    assert {row["op"] for row in rows} == {"matmul", "matvec", *others, *printed["mixes"]}
    for op, summary in printed["mixes"].items():
        shares = [row["of_cublas"] for row in rows if row["op"] == op and "lab" in row["name"]]
        assert summary["worst"] == min(shares)
        assert summary["geometric_mean"] == pytest.approx(math.prod(shares) ** (1 / len(shares)))
    assert len(printed["mixes"]) == 4
    assert len({(row["op"], row["name"], *row["shape"]) for row in rows}) == len(rows)
    assert {row["name"] for row in rows} >= {"stream-K", "wgmma", "lab.matmul", "lab.matvec"}
    assert all(row["origin"].startswith("recorded on") for row in [*rows, overhead])
    assert all(row["rate"] and row["of_cublas"] for row in rows)
    assert set(overhead["seconds"]) == {"a kernel", "lab.matmul", "lab.matvec"} and status == 0


def test_another_gpus_recording_can_be_asked_for(monkeypatch, simulator):
    def origin():
        return lab.benchmark(lab.matmul, [4096]).rows[0].origin

    assert "H100" in origin()
    monkeypatch.setenv(recordings.SETTING, " h200 ")
    assert origin() == "recorded on NVIDIA H200"
    monkeypatch.setenv(recordings.SETTING, "H20")
    with pytest.raises(lab.InputError, match="the recorded GPUs are"):
        origin()


def test_bench_fails_when_it_has_no_times(capsys, monkeypatch, simulator):
    monkeypatch.setattr(recordings, "available", list)
    assert main(["bench"]) == 1
    output = capsys.readouterr().out
    assert "matmul, float16" in output and "wrong result" not in output
    assert "device arrays, not measured" in output


def test_doctor_tells_no_gpu_from_a_broken_install(capsys, monkeypatch, simulator):
    monkeypatch.setattr(doctor, "driver_version", lambda: None)
    assert main(["doctor"]) == 0 and "no GPU" in capsys.readouterr().out
    stand_in.plug_in(monkeypatch, "H100", 90)
    monkeypatch.setattr(doctor, "driver_version", lambda: 13000)
    monkeypatch.setattr(doctor.nvrtc, "version", mock.Mock(side_effect=SetupError("no NVRTC")))
    assert main(["doctor"]) == 1
    output = capsys.readouterr().out
    assert "BROKEN: no NVRTC" in output and '".[cu13]"' in output


@pytest.fixture
def start():
    spec = importlib.util.spec_from_file_location("start", ROOT / "start.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.mark.parametrize(
    ("status", "version", "arch", "extra"),
    [
        (0, 13000, 90, "cu13"),
        (0, 12080, 75, "cu12"),
        (100, 13000, 0, "simulator"),
        (0, 11080, 80, "simulator"),
        (0, 13000, 61, "simulator"),
    ],
)
def test_start_picks_the_packages_that_fit_the_driver(start, status, version, arch, extra):
    def attribute(out, number, _):
        out._obj.value = {75: arch // 10, 76: arch % 10}[number]

    driver = mock.Mock(cuInit=lambda _: status, cuDeviceGetAttribute=attribute)
    driver.cuDriverGetVersion = lambda out: setattr(out._obj, "value", version)
    with mock.patch("ctypes.CDLL", return_value=driver), mock.patch.dict(os.environ):
        assert start.cuda_extra() == extra


@pytest.mark.parametrize(
    ("system", "minor", "wanted"),
    [("linux", 10, "3.11 to 3.14"), ("linux", 15, "3.11 to 3.14"), ("darwin", 14, "3.13 on an In")],
)
def test_start_refuses_a_python_that_has_no_wheels(start, monkeypatch, system, minor, wanted):
    python = mock.Mock(platform=system, version_info=(3, minor), version=f"3.{minor}.0")
    python.exit = sys.exit
    monkeypatch.setattr(start, "sys", python)
    monkeypatch.setattr(start, "set_up", mock.Mock(side_effect=AssertionError))
    monkeypatch.setattr(start.platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(start.shutil, "which", lambda name: name == "python3.12")
    with pytest.raises(SystemExit, match=f"{wanted}.*is 3.{minor}.0. Run: python3.12 start.py"):
        start.main([])


def test_the_wheel_is_whole_and_works_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    ignored = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build", "my-lessons")
    shutil.copytree(ROOT, source, ignore=ignored)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    package = source / "helpers"
    wanted = {p.relative_to(package) for p in (package / "matmul_lab").rglob("*.*")}
    assert [path for path in wanted if not (site / path).exists()] == []
    assert [p.name for p in site.iterdir() if p.suffix not in (".dist-info", ".data")] == [
        "matmul_lab"
    ]

    code = f"""if True:
        import matmul_lab as lab, matmul_lab.cli
        assert lab.__file__.startswith({str(site)!r})
        assert lab.check(lab.matmul, shapes=[5]) and lab.ceilings() and lab.exercise("case-1")
        matmul_lab.cli.main(["open", "--copy-only"])"""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(site), *sys.path])}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    assert sorted(os.listdir(tmp_path / "my-lessons")) == [path.name for path in lessons.find()]
