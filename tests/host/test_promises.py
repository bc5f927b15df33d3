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
__global__ void chain(float* x) { x[blockIdx.x] = blockIdx.x ? x[blockIdx.x - 1] : 1; }
__global__ void staged(float* x) { extern __shared__ float held[]; *x = held[0] = 1; }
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
    float *rows[2] = {plain, plain + 4}, *fresh;
    cudaMalloc(&fresh, 20);
    if (IS("rows")) cudaMemcpy(d, rows, 32, cudaMemcpyHostToDevice);
    if (IS("sum")) cudaMemset(fresh, 0, 16), total<<<1, 4>>>(fresh, fresh + 4);
    if (IS("race")) chain<<<5, 1>>>(fresh);
    if (IS("shared")) staged<<<1, 1>>>(d);
    if (IS("pinned")) {
        const int size = 8 << 20;
        char *sources[2] = {new char[size]()}, *target;
        cudaMallocHost(&sources[1], size), cudaMalloc(&target, size);
        for (char* source : {sources[0], sources[1], sources[0], sources[1]}) {
            cudaEvent_t start, stop;
            cudaEventCreate(&start), cudaEventCreate(&stop), cudaEventRecord(start);
            cudaMemcpy(target, source, size, cudaMemcpyHostToDevice);
            cudaEventRecord(stop), cudaEventSynchronize(stop);
            cudaEventElapsedTime(&one, start, stop), printf(" %g", one);
        }
    }
    if (IS("properties")) {
        cudaDeviceProp p;
        cudaGetDeviceProperties(&p, 0);
        printf(" %d %zu", p.multiGpuBoardGroupID * p.isMultiGpuBoard, p.surfaceAlignment);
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


@pytest.mark.parametrize(
    ("choice", "cure"),
    [
        ("delete", "use cudaFreeHost"),
        ("rows", "one flat array"),
        ("sum", "clear that part"),
        ("shared", "third value"),
    ],
)
def test_the_cure_fits_the_mistake(choice, cure, simulator):
    assert cure in " ".join(lab.run(MENU, [choice]).faults[0].message.split())


def test_a_race_is_not_also_put_down_to_a_missing_upload(simulator):
    assert {fault.kind for fault in lab.run(MENU, ["race"]).faults} == {"race"}


def test_a_pinned_copy_is_faster():
    pageable, pinned = map(float, lab.run(MENU, ["pinned"]).output.split()[-2:])
    assert pinned < 0.8 * pageable


def test_the_rarer_properties_are_there():
    assert lab.run(MENU, ["properties"]).output.endswith(" 0 512")


def test_a_time_follows_the_work_and_keeps_its_label_after_a_reset(simulator):
    run = lab.run(MENU, ["work"])
    assert run.output.endswith(" 1") and "predicted" in run.note


@pytest.mark.parametrize(("choice", "name"), [("thrust", "Thrust"), ("cudnn", "cuDNN")])
def test_a_library_is_refused_at_the_line_that_is_reached(choice, name):
    with pytest.raises(lab.Unsupported, match=rf"(?s){name}.*\| .*{choice}"):
        lab.run(MENU, [choice])
