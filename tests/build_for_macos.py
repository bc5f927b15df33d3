"""Build a whole program for both kinds of Mac, with Zig. Nothing is run.

The first time, Zig builds its C++ library for each, which takes about two minutes.
"""

import tempfile
from pathlib import Path

from matmul_lab.compiler import zig
from matmul_lab.files import KERNELS
from matmul_lab.host import sources
from matmul_lab.host.build import build
from matmul_lab.host.compilers import Compiler

MACH_O = bytes.fromhex("cffaedfe")
TARGETS = {"aarch64-macos": bytes.fromhex("0c000001"), "x86_64-macos": bytes.fromhex("07000001")}
WITH_THE_LIBRARY = """
#include <chrono>
#include <cuda_fp16.h>
#include <iostream>
#include <vector>
__constant__ float scale;
template <class T> __global__ void fill(T* out) { out[threadIdx.x] = scale; }
int main() {
    std::vector<float> sizes(4, M_PI);
    half* out;
    cudaMallocManaged(&out, 64);
    cudaMemcpyToSymbol(scale, sizes.data(), sizeof(float));
    fill<<<1, 32>>>(out);
    std::cout << std::chrono::steady_clock::now().time_since_epoch().count();
}
"""


def main():
    for target, processor in TARGETS.items():
        compiler = Compiler((str(zig.executable()), "c++", "-target", target), "clang")
        for source in (KERNELS / "programs" / "matmul.cu", WITH_THE_LIBRARY):
            with tempfile.TemporaryDirectory() as folder:
                program = build(sources.read(source, {}, []), {}, compiler, Path(folder))
                assert program.startswith(MACH_O + processor)
        print(f"Built for {target}.", flush=True)


if __name__ == "__main__":
    main()
