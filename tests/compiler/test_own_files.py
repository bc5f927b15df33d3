"""`lab.load` of the user's own file, with the headers beside it."""

import numpy as np
import pytest

import matmul_lab as lab

PROJECT = {
    "src/main.cu": """#include <iostream>
        #include "../common/sizes.h"
        #ifdef NEVER
        #include "parts/kernel.cu"
        #endif
        #include "parts/kernel.cu"
        #include "../common/../common/sizes.h"
        __global__ void own(int* out) { out[SIZE] = twice(SIZE); }
        int main() { report(); }""",
    "common/sizes.h": """#pragma once
        #include <string>
        #include <cycle.h>
        constexpr int SIZE = CYCLE;
        inline void report() { std::cout << "caf\xe9"; }  // d\xe9j\xe0 vu""",
    "include/cycle.h": """#ifndef CYCLE
        #define CYCLE 3
        #include "../common/sizes.h"
        #endif""",
    "src/parts/kernel.cu": """#pragma once
        #include "../../common/sizes.h"
        __constant__ int factor = 2;
        __device__ int twice(int n) { return factor * n; }
        __global__ void inner(int* out) { out[SIZE] = 1; }""",
}


@pytest.fixture
def main(tmp_path):
    for name, text in PROJECT.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.replace("\n", "\r\n").encode("latin-1"))
    return tmp_path / "src" / "main.cu"


def test_headers_are_found_and_take_defines(main, monkeypatch):
    monkeypatch.chdir(main.parent)
    for path in (main, str(main), "main.cu"):
        kernels, out = lab.load(path), np.zeros(4, np.int32)
        kernels["own"][1, 1](out)
        kernels["own"].with_defines(SIZE=1)[1, 1](out)
        assert out.tolist() == [0, 2, 0, 6] and kernels["inner"].variable("factor").get() == 2


@pytest.mark.parametrize(("name", "line"), [("own", 8), ("inner", 5)])
def test_a_fault_quotes_the_file_that_the_kernel_is_in(simulator, main, name, line):
    with pytest.raises(lab.KernelFault, match=rf"{line} \| __global__ void {name}"):
        lab.load(main)[name][1, 1](np.zeros(1, np.int32))


def test_an_edited_header_is_seen_and_named(main):
    header = main.parents[1] / "common" / "sizes.h"
    before = lab.load(main)["own"]._definition.fingerprint
    header.write_text("#pragma once\nconstexpr int SIZE = 2;")
    assert lab.load(main)["own"]._definition.fingerprint != before
    header.write_text("#pragma once\nconstexpr int SIZE = oops;")
    with pytest.raises(lab.CompileError, match=r"^\.\./common/sizes.h, line 2: .*\n.*= oops"):
        lab.load(main)
    header.unlink()
    with pytest.raises(lab.CompileError, match=r"sizes\.h.* not found"):
        lab.load(main)


def test_the_courses_names_come_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "matmul").mkdir()
    (tmp_path / "matmul" / "naive").write_text("__global__ void mine() {}")
    assert [*lab.load("matmul/naive"), *lab.load("./matmul/naive")] == ["naive", "mine"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "There is no file"),
        ("folder", "is a folder"),
        (b"\x7fELF\0\x80\x81\xfe", "not UTF-8"),
        (b" " * 500_001, "longer than 500,000"),
    ],
    ids=["missing", "folder", "binary", "long"],
)
def test_a_bad_file_is_refused(tmp_path, content, message):
    path = tmp_path / "k.cu"
    if content:
        path.mkdir() if content == "folder" else path.write_bytes(content)
    with pytest.raises(lab.InputError, match=message):
        lab.load(path)


@pytest.mark.parametrize(
    ("encoding", "comment"),
    [
        ("cp932", "加算可能"),
        ("big5", "計算矩陣乘法成功"),
        ("gbk", "矩阵乘法誠"),
        ("utf-16", "größe"),
    ],
)
def test_a_comment_in_another_encoding_leaves_the_next_line_alone(tmp_path, encoding, comment):
    path = tmp_path / "k.cu"
    path.write_bytes(f"// {comment}\r\n__global__ void k() {{}}\r\n".encode(encoding))
    assert list(lab.load(path)) == ["k"]
