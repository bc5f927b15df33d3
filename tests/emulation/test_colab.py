"""Cells that were written for Colab, and where `lab.emulate()` does nothing."""

import os
import sys

import pytest

import matmul_lab as lab
import stand_in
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
