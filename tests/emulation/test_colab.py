"""Cells that were written for Colab, and where `lab.emulate()` does nothing."""

import os
import re
import subprocess
import sys

import pytest

import matmul_lab as lab
import stand_in
from matmul_lab.display.runs import comments
from matmul_lab.emulation import colab, timeit_magic
from shell import new_notebook

PROGRAM = """
#include <cstdio>
#ifndef FIRST
#define FIRST 40
#endif
__global__ void speak() { printf("thread %d\\n", FIRST + threadIdx.x); }
int main() { speak<<<1, 1>>>(); cudaDeviceSynchronize(); }
"""


def test_the_cells_of_nvcc4jupyter(emulated):
    run = new_notebook()
    run("%load_ext nvcc4jupyter\n%load_ext nvcc_plugin")
    assert run(f"%%cu{PROGRAM}").output == run(f"%%cuda{PROGRAM}").output == "thread 40\n"
    assert run(f'%%cuda -c "-O3 -DFIRST=7"{PROGRAM}').output == "thread 7\n"
    with pytest.raises(lab.InputError, match="--fast"):
        run(f"%%cuda --fast{PROGRAM}")
    run("%%cuda\n__global__ void idle() {}  // not main()")
    assert isinstance(run("idle"), lab.Kernel)


def test_with_a_gpu_nothing_changes(monkeypatch):
    stand_in.install(monkeypatch, "Some GPU", 80)
    before = os.environ["PATH"], sys.modules.get("cupy")
    lab.emulate()
    assert (os.environ["PATH"], sys.modules.get("cupy")) == before


def test_timeit_launches_once_and_gives_the_predicted_time(emulated, capsys):
    run = new_notebook()
    timeit_magic.install(run("from types import SimpleNamespace as S; S(get_ipython=get_ipython)"))
    run("%%cuda\n__global__ void count(int* n) { ++*n; }")
    run("import matmul_lab as lab; n, calls = lab.zeros(1, 'int32'), []")
    timed = run("%timeit -r 7 -n5000 -o count[1, 1](n)")
    run("with lab.predict() as p: count[1, 1](n)")
    assert run("n.get()[0]") == 1 and timed.average == pytest.approx(run("p.seconds"))
    assert run("%timeit -r 2 -n 10 -o calls.append(1)").loops == 10
    run("import cupy; x = cupy.zeros(1)")
    run("%timeit -n 10 cupy.add(x, 1, out=x)")
    assert run("x.item()") == 1 and "on this CPU" in capsys.readouterr().out


@pytest.mark.slow
def test_nvcc_on_the_path_is_ours(emulated):
    def said(*command):
        done = subprocess.run([*command, "nvcc", "--version"], capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr

    assert said() == said(sys.executable, "-m", "matmul_lab")


def test_a_profile_has_each_kernels_predicted_time(emulated):
    done = new_notebook()(
        f"%%cuda --profile{PROGRAM.replace('cudaDev', 'speak<<<1, 1>>>(); cudaDev')}"
    )
    (times,) = done.profile.values()
    assert len(times) == 2 and all(1e-6 < seconds < 1e-3 for seconds in times)
    assert re.search(r"µs +2 .* µs  speak", comments(done)) and "predicted" in done.note
    assert lab.run(PROGRAM).profile is None


def test_cells_are_saved_as_files_alone_or_in_groups(emulated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = new_notebook()
    colab.extend(run("from types import SimpleNamespace as S; S(get_ipython=get_ipython)"))
    run(f"%%cuda --name speak.cu{PROGRAM}")
    assert (tmp_path / "src" / "speak.cu").read_text().strip() == PROGRAM.strip()
    run('%%cuda_group_save -g shared -n "first.h"\n#define FIRST 9')
    run(f'%%cuda_group_save --group one --name main.cu\n#include "first.h"{PROGRAM}')
    assert run("%cuda_group_run -g one").output == "thread 9\n"
    run("%cuda_group_delete -g one")
    with pytest.raises(lab.InputError, match="Nothing has been saved"):
        run("%cuda_group_run -g one")
    with pytest.raises(lab.InputError, match=r"\.\./x\.cu"):
        run("%%cuda --name ../x.cu\nint x;")


@pytest.mark.slow
def test_the_toolkits_other_programs(emulated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = new_notebook()
    colab.extend(run("from types import SimpleNamespace as S; S(get_ipython=get_ipython)"))
    (tmp_path / "speak.cu").write_text(PROGRAM)
    assert run("!!nvidia-smi --query-gpu=compute_cap,count --format=csv,noheader") == ["7.5, 1"]
    run("!/usr/local/cuda-12.2/bin/nvcc speak.cu -o speak")
    said = run("!!nsys profile --stats true -o speak ./speak")
    assert "thread 40" in said and any(line.endswith("µs  speak") for line in said)
    (tmp_path / "count.py").write_text("import cupy, sys; print(cupy.ones(3).sum(), sys.argv[1:])")
    assert run("!!python count.py -n 2") == ["3.0 ['-n', '2']"]
