"""The runtime promises no more than CUDA does, and knows the slips that CUDA lets pass."""

import sys

import pytest

import matmul_lab as lab

MENU = r"""
#include <thrust/device_vector.h>
#include <cudnn.h>
#define IS(name) (!strcmp(argv[1], name))
__global__ void twice(float* x) { x[threadIdx.x] *= 2; }
__global__ void total(const float* x, float* sum) { atomicAdd(sum, x[threadIdx.x]); }
__global__ void spin(float* x, const int* turns) {
    for (int i = 0; i < *turns; ++i) *x = *x / 2 + 1;
}
void show(void* x) { printf("%g ", *(float*)x); }
void check(cudnnStatus_t status) { if (status) exit(1); }
float timed(float* x, int* turns, int count) {
    cudaEvent_t start, stop;
    float ms;
    cudaMemcpy(turns, &count, sizeof count, cudaMemcpyHostToDevice);
    cudaEventCreate(&start), cudaEventCreate(&stop), cudaEventRecord(start);
    spin<<<1, 1>>>(x, turns);
    cudaEventRecord(stop), cudaEventSynchronize(stop), cudaEventElapsedTime(&ms, start, stop);
    return ms;
}
int main(int argc, char** argv) {
    if (argc < 2) return;
    const int n = 4096, bytes = n * sizeof(float);
    float *host = (float*)aligned_alloc(1 << 14, bytes), *plain = new float[n]();
    float *d, *pinned, *m, one;
    for (int i = 0; i < n; ++i) host[i] = 1;
    cudnnHandle_t unused;
    cudaStream_t s;
    cudaStreamCreate(&s);
    cudaMalloc(&d, bytes), cudaMallocHost(&pinned, bytes), cudaMallocManaged(&m, sizeof(float));
    cudaHostRegister(host, bytes, 0);
    cudaMemcpy(d, host, bytes, cudaMemcpyHostToDevice);
    clock();
    twice<<<1, 4, 0, s>>>(d);  // "clock"
    if (IS("clock")) clock();
    cudaMemcpyAsync(pinned, d, bytes, cudaMemcpyDeviceToHost, s);
    cudaMemcpyAsync(host, d, bytes, cudaMemcpyDeviceToHost, s);
    if (IS("query")) cudaStreamQuery(s), printf("%g", *pinned);
    if (IS("callback")) cudaLaunchHostFunc(s, [](void*) {}, 0), printf("%g", *pinned);
    if (IS("registered")) printf("%g", *host);
    cudaLaunchHostFunc(s, show, pinned);
    while (cudaStreamQuery(s) == cudaErrorNotReady) {}
    printf("%g %g ", *pinned, *host);
    if (strcmp(argv[1], "managed")) *m = 0;
    total<<<1, 4>>>(d, m);  // "managed"
    cudaDeviceSynchronize();
    printf("%g", *m);
    if (IS("variable")) cudaMemcpy(&one, d, sizeof d, cudaMemcpyDeviceToHost);
    if (IS("pointer")) cudaMemcpy(plain, d, sizeof(plain), cudaMemcpyDeviceToHost);
    if (IS("memset")) cudaMemset(d, 1, bytes);
    if (IS("delete")) delete[] pinned;
    float* e;
    if (IS("tiny")) cudaMalloc(&e, 3), cudaMemset(e, 0, 3), twice<<<1, 3>>>(e);
    cudaMalloc(&e, bytes), cudaMemset(e, 0, bytes), twice<<<1, 4>>>(e);
    if (IS("backwards")) cudaMemcpy(e, plain, bytes, cudaMemcpyHostToDevice);
    if (IS("work")) {
        int* turns;
        cudaMalloc(&turns, sizeof(int));
        float brief = timed(d, turns, 1);
        printf(" %d", timed(d, turns, 2000) > 2 * brief);
    }
    if (IS("thrust")) {
        thrust::device_vector<int> v(3);
        printf("%d", v.size());
    } else if (IS("cudnn")) check(cudnnCreate(&unused));
    cudaDeviceReset();
}
"""


def test_a_poll_is_a_wait_and_a_callback_may_use_its_streams_work():
    run = lab.run(MENU, ["none"])
    assert (run.output, run.status, run.faults, run.warnings) == ("2 2 2 8", 0, (), ())


@pytest.mark.skipif(sys.platform != "linux", reason="some are found only on Linux")
@pytest.mark.parametrize(
    ("choice", "kind"),
    [
        ("query", "not-waited-for"),
        ("callback", "not-waited-for"),
        ("registered", "not-waited-for"),
        ("clock", "not-waited-for"),
        ("managed", "never-uploaded"),
        ("variable", "copy-out-of-bounds"),
        ("pointer", "size-of-pointer"),
        ("memset", "memset-value"),
        ("tiny", "size-in-elements"),
        ("backwards", "wrong-direction"),
    ],
)
def test_a_mistake_is_named_on_its_line(choice, kind):
    run = lab.run(MENU, [choice])
    found = (*run.faults, *run.warnings)[0]
    assert found.kind == kind and f'"{choice}"' in MENU.split("\n")[found.line - 1]


def test_delete_of_pinned_memory_is_told_how_to_free_it(simulator):
    assert "use cudaFreeHost" in lab.run(MENU, ["delete"]).faults[0].message


def test_a_time_follows_the_work_and_keeps_its_label_after_a_reset(simulator):
    run = lab.run(MENU, ["work"])
    assert run.output.endswith(" 1") and "predicted" in run.note


@pytest.mark.parametrize(("choice", "name"), [("thrust", "Thrust"), ("cudnn", "cuDNN")])
def test_a_library_is_refused_at_the_line_that_is_reached(choice, name):
    with pytest.raises(lab.Unsupported, match=rf"(?s){name}.*\| .*{choice}"):
        lab.run(MENU, [choice])
