"""`matmul-lab nvcc` builds what a Makefile asks for, and builds no file twice."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import matmul_lab as lab
from matmul_lab import nvcc
from matmul_lab.errors import CompileError, InputError, Unsupported
from matmul_lab.host.compilers import Compiler

FILES = {
    "include/api.h": "#pragma once\n#define $BASE 10\nint square(int n);\nint offset();",
    "kernel.cu": """#include "api.h"
#ifndef BY
#define BY 1
#endif
__global__ void k(int* d) { *d *= *d * BY; }
int square(int n) {
    int* d;
    cudaMalloc(&d, sizeof n);
    cudaMemcpy(d, &n, sizeof n, cudaMemcpyHostToDevice);
    k<<<1, 1>>>(d);
    cudaMemcpy(&n, d, sizeof n, cudaMemcpyDeviceToHost);
    cudaFree(d + (n < 0));
    return n;
}""",
    "offset.cpp": '#include "api.h"\nstruct float3 {};\nint offset() { return $BASE; }',
    "main.cpp": '#include <stdio.h>\n#include <stdlib.h>\n#include "api.h"\n'
    'int main(int, char** v) { printf("%s %d", v[0], square(atoi(v[1])) + offset()); return 3; }',
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "my lab" / "include").mkdir(parents=True)
    monkeypatch.chdir(folder.parent)
    for name, text in FILES.items():
        Path(name).write_text(text)


def test_objects_and_libraries_link_into_a_program_that_names_its_mistakes(project):
    flags = "-O2 -std=c++11 -arch=sm_70 -gencode arch=compute_70,code=sm_70 -Xcompiler -fPIC,-Wall"
    nvcc.main([*flags.split(), "-Iinclude", "-DBY=-2", "-MMD", "-c", "kernel.cu"])
    nvcc.main(["-c", "offset.cpp", "-I", "include", "-o", "lib/offset.o"])
    nvcc.main(["main.cpp", "kernel.o", "-lcudart", "-lm", "lib/offset.o", "-o", "the lab"])
    assert Path("kernel.d").read_text().startswith("kernel.o: kernel.cu include/api.h\n")
    Path("kernel.cu").unlink()
    done = subprocess.run(["./the lab", "3"], capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("./the lab -8", 3)
    assert "bad-argument on line 12 of kernel.cu" in done.stderr


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
@pytest.mark.parametrize("library", ["libs.a", "libs.so"])
def test_libraries_that_gxx_built_are_linked(project, library):
    subprocess.run(["g++", "-fPIC", "-Iinclude", "-c", "offset.cpp"], check=True)
    kind = "-lib" if library == "libs.a" else "-shared"
    nvcc.main([kind, "-Xcompiler", "-fPIC", "kernel.cu", "offset.o", "-o", f"lib/{library}"])
    nvcc.main(["main.cpp", "-Llib", "-ls"])
    assert subprocess.run(["./a.out", "3"], capture_output=True).stdout == b"./a.out 19"
    assert lab.run(["main.cpp", "kernel.cu", "offset.o"], [4]).output == "program 26"


def test_only_a_changed_file_is_compiled_again(project, monkeypatch):
    def compilations():
        calls.clear()
        nvcc.main(["-c", "offset.cpp", "main.cpp"])
        return sum("-c" in arguments for arguments in calls)

    calls, run = [], Compiler.run
    monkeypatch.setattr(
        Compiler, "run", lambda c, a, *r, **k: calls.append(a) or run(c, a, *r, **k)
    )
    compilations()
    assert compilations() == 0
    Path("offset.cpp").write_text(FILES["offset.cpp"] + " ")
    assert compilations() == 1
    Path("include/api.h").write_text(FILES["include/api.h"].replace("10", "11"))
    assert compilations() == 2


@pytest.mark.parametrize(
    ("words", "error", "said"),
    [
        ("-c bad.cu", CompileError, "In bad.cu, line 1"),
        ("-c kernel.cu -DBY=1 -Dn=int", CompileError, "kernel.cu, line 6"),
        ("kernel.cu -o kernel.cu", InputError, "overwrite"),
        ("-c kernel.cu offset.cpp -o x.o", InputError, "one file"),
        ("-cubin kernel.cu", Unsupported, "-cubin"),
        ("--nonsense kernel.cu", InputError, "--nonsense"),
        ("-O3", InputError, "no input"),
    ],
)
def test_what_cannot_be_built_leaves_no_file(project, words, error, said):
    Path("bad.cu").write_text("__global__ void k() { undeclared = 1; }")
    before = os.listdir()
    with pytest.raises(error, match=said):
        nvcc.main(words.split())
    assert os.listdir() == before
