"""The host's mistakes are named on the right line, on either device, and right programs pass."""

import json
from pathlib import Path

import pytest

import matmul_lab as lab

FOLDER = Path(__file__).parents[1] / "data" / "programs"
PROGRAMS = {entry["name"]: entry for entry in json.loads((FOLDER / "programs.json").read_text())}
KINDS = {
    "short_allocation": "size-in-elements",
    "wrong_direction": "wrong-direction",
    "never_uploaded": "never-uploaded",
    "host_pointer": "host-pointer-in-kernel",
    "too_many_threads": "failed-launch",
    "device_pointer_on_host": "device-pointer-on-host",
    "half_covered": "unwritten-result",
    "freed_early": "use-after-free",
    "no_wait": "not-waited-for",
    "constant_never_set": "never-uploaded",
}

# One program, so that it is built once. Its argument picks the line that goes wrong.
MENU = r"""
#include <cstdio>
#include <string>
#include <vector>
__global__ void twice(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= 2;
}
struct Matrix { float* elements; int n; };
__global__ void first(Matrix m) { m.elements[0] = m.n; }
__global__ void speak() { printf("hello\n"); }
int main(int, char** argv) {
    std::string is = argv[1];
    const int n = 256, bytes = n * sizeof(float);
    std::vector<float> x(n, 1), half(n / 2);
    float *d, *m, *pinned;
    cudaMalloc(&d, bytes);
    cudaMallocManaged(&m, bytes);
    cudaMallocHost(&pinned, bytes);
    cudaStream_t one, two;
    cudaStreamCreate(&one), cudaStreamCreate(&two);
    if (is == "upload") cudaMemcpy(d, x.data(), n, cudaMemcpyHostToDevice);
    else cudaMemcpy(d, x.data(), bytes, cudaMemcpyHostToDevice);
    if (is == "swapped") cudaMemcpy(d, x.data(), bytes, cudaMemcpyDeviceToHost);
    if (is == "device end") cudaMemcpy(d + 1, x.data(), bytes, cudaMemcpyHostToDevice);
    if (is == "host end") cudaMemcpy(half.data(), d, bytes, cudaMemcpyDeviceToHost);
    if (is == "struct") first<<<1, 1>>>(Matrix{x.data(), n});
    if (is == "empty") twice<<<n / 512, 512>>>(d, n);
    if (is == "noticed") twice<<<1, 2048>>>(d, n), puts(cudaGetErrorName(cudaGetLastError()));
    twice<<<2, 128, 0, one>>>(d, n);
    if (is == "streams") cudaMemcpyAsync(pinned, d, bytes, cudaMemcpyDeviceToHost, two);
    for (int i = 0; i < n; ++i) m[i] = i;
    twice<<<2, 128>>>(m, n);
    if (is == "managed") printf("%g\n", m[3]);
    if (is == "download") cudaMemcpy(x.data(), d, n, cudaMemcpyDeviceToHost);
    else cudaMemcpy(x.data(), d, bytes, cudaMemcpyDeviceToHost);
    printf("%g %g\n", x[n - 1], m[3]);
    if (is != "leak") cudaFree(d);
    if (is == "freed twice") cudaFree(d);
    if (is == "wrong free") cudaFree(x.data());
    cudaFree(m), cudaFreeHost(pinned);
    if (is == "lost") speak<<<1, 1>>>();
}
"""


def line_of(choice):
    lines = MENU.split("\n")
    return next(number for number, line in enumerate(lines, 1) if f'"{choice}"' in line)


@pytest.mark.parametrize("name", sorted(PROGRAMS.keys() - KINDS.keys()))
def test_a_right_program_prints_what_the_h100_printed(name):
    run = lab.run(FOLDER / f"{name}.cu")
    assert run and run.output == PROGRAMS[name]["h100_output"]


@pytest.mark.parametrize("name", KINDS)
def test_a_wrong_program_is_explained_on_one_of_its_lines(name):
    run = lab.run(FOLDER / f"{name}.cu")
    found = (*run.faults, *run.warnings)[0]
    assert (found.kind, run.status) == (KINDS[name], PROGRAMS[name]["h100_exit"])
    assert found.line in PROGRAMS[name]["lines"]


def test_the_menu_is_right_with_no_mistake_picked():
    run = lab.run(MENU, ["none"])
    assert (run.output, run.status, run.faults, run.warnings) == ("2 6\n", 0, (), ())


@pytest.mark.parametrize(
    ("choice", "kind"),
    [
        ("upload", "size-in-elements"),
        ("download", "size-in-elements"),
        ("swapped", "wrong-direction"),
        ("device end", "copy-out-of-bounds"),
        ("host end", "copy-out-of-bounds"),
        ("struct", "host-pointer-in-kernel"),
        ("empty", "failed-launch"),
        ("streams", "not-waited-for"),
        ("managed", "not-waited-for"),
        ("freed twice", "use-after-free"),
        ("wrong free", "bad-argument"),
    ],
)
def test_each_mistake_is_the_first_fault(choice, kind):
    run = lab.run(MENU, [choice])
    assert not run
    assert (run.faults[0].kind, run.faults[0].line) == (kind, line_of(choice))
    assert "Usual cure" in run.faults[0].message


@pytest.mark.parametrize(
    ("choice", "kind"), [("leak", "leak"), ("noticed", "failed-launch"), ("lost", "lost-output")]
)
def test_what_a_right_program_may_do_is_only_a_warning(choice, kind):
    run = lab.run(MENU, [choice])
    assert run and [warning.kind for warning in run.warnings] == [kind]


def test_a_fault_quotes_the_allocation_too():
    assert "cudaMalloc(&d, bytes);" in lab.run(MENU, ["device end"]).faults[0].message


def test_a_kernels_own_fault_is_found_as_in_any_launch():
    source = MENU.replace("if (i < n) x[i] *= 2;", "x[i + 1] = 2;")
    fault = lab.run(source, ["none"]).faults[0]
    assert (fault.kind, fault.line) == ("out-of-bounds", 7)


COOPERATIVE = r"""#include <cooperative_groups.h>
#include <cstdio>
__global__ void reverse(int* x) {
    x[blockIdx.x] = blockIdx.x;
    cooperative_groups::this_grid().sync();
    if (blockIdx.x == 0) printf("%d\n", x[gridDim.x - 1]);
}
int main() {
    int* x;
    cudaMalloc(&x, 16);
    void* args[] = {&x};
    cudaLaunchCooperativeKernel((void*)reverse, 4, 1, args);
    reverse<<<4, 1>>>(x);
    cudaDeviceSynchronize();
    cudaFree(x);
}"""


@pytest.mark.slow
def test_only_a_cooperative_launch_may_pass_a_grid_wide_barrier():
    run = lab.run(COOPERATIVE)
    assert run.output == "3\n"
    assert [(fault.kind, fault.line) for fault in run.faults] == [("failed-launch", 13)]
