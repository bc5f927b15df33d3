"""Time whole programs from the command, with each C++ compiler. Linux; about three minutes."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ADD = """
#include <cstdio>
#include <vector>
__global__ void add(const float* x, const float* y, float* z, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) z[i] = x[i] + y[i] + EDIT;
}
int main() {
    std::vector<float> host(COUNT, 1);
    float *x, *y, *z;
    for (float** each : {&x, &y, &z}) cudaMalloc(each, COUNT * sizeof(float));
    for (float* each : {x, y})
        cudaMemcpy(each, host.data(), COUNT * sizeof(float), cudaMemcpyDefault);
    add<<<(COUNT + 255) / 256, 256>>>(x, y, z, COUNT);
    cudaMemcpy(host.data(), z, COUNT * sizeof(float), cudaMemcpyDeviceToHost);
    for (float* each : {x, y, z}) cudaFree(each);
    return host.back() != 2 + EDIT;
}
"""
RUNS = [("first use", 1000), ("after an edit to both halves", 1000), ("10^8 floats", 10**8)]


def main() -> None:
    for compiler in [*filter(shutil.which, ["g++"]), "zig"]:
        with tempfile.TemporaryDirectory() as folder:
            caches = dict.fromkeys(["MATMUL_LAB_CACHE", "ZIG_GLOBAL_CACHE_DIR"], folder)
            settings = {"MATMUL_LAB_DEVICE": "simulator", "MATMUL_LAB_CXX": compiler, **caches}
            for edit, (what, count) in enumerate(RUNS):
                source = Path(folder, "add.cu")
                source.write_text(f"#define EDIT {edit}\n#define COUNT {count}{ADD}", "utf-8")
                command = [sys.executable, "-m", "matmul_lab", "run", source]
                start = time.perf_counter()
                subprocess.run(command, env=os.environ | settings, check=True, capture_output=True)
                print(f"{compiler:<5}{what:<32}{time.perf_counter() - start:7.1f} s", flush=True)


if __name__ == "__main__":
    main()
