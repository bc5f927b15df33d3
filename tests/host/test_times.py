"""A program's events give a GPU's time, and its timing loops are cheap and still right."""

import pytest

import matmul_lab as lab
from matmul_lab.host import running

LOOP = r"""
#include <cstdio>
#include <cstdlib>
#include <vector>
__global__ void axpy(const float* x, const float* y, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = x[i] + y[i];
}
int main(int, char** argv) {
    int n = 1 << 16, turns = atoi(argv[1]), feeds = atoi(argv[2]), reads = atoi(argv[3]);
    std::vector<float> h(n, 1);
    float *x, *y, ms;
    cudaMalloc(&x, 4 * n), cudaMalloc(&y, 4 * n);
    cudaMemcpy(x, h.data(), 4 * n, cudaMemcpyHostToDevice);
    cudaMemset(y, 0, 4 * n);
    cudaEvent_t start, stop;
    cudaEventCreate(&start), cudaEventCreate(&stop);
    cudaEventRecord(start);
    for (int turn = 0; turn < turns; ++turn) axpy<<<n / 256, 256>>>(x, feeds ? y : x, y, n);
    cudaEventRecord(stop);
    cudaEventSynchronize(stop);
    cudaEventElapsedTime(&ms, start, stop);
    if (reads) cudaMemcpy(h.data(), y, 4 * n, cudaMemcpyDeviceToHost);
    printf("%g %g\n", ms / 1000 / turns, h[n - 1]);
    cudaFree(x), cudaFree(y);
}
"""


@pytest.fixture
def simulations(monkeypatch, simulator):
    jobs, simulate = [], running.simulate
    monkeypatch.setattr(running, "simulate", lambda c, job: jobs.append(job) or simulate(c, job))
    return jobs


def test_an_event_gives_the_predicted_time_and_says_so_once(simulator):
    run = lab.run(LOOP, [100, 0, 1])
    x, y = lab.empty(1 << 16), lab.empty(1 << 16)
    with lab.predict("H100") as prediction:
        lab.compile(LOOP)["axpy"][256, 256](x, x, y, 1 << 16)
    assert float(run.output.split()[0]) >= 0.99 * prediction.seconds
    assert str(run).count("predicted for an H100") == 1


@pytest.mark.parametrize(
    ("turns", "feeds", "reads", "result", "most"),
    [(100, 0, 1, 2, 1), (100, 1, 0, 1, 1), (7, 1, 1, 7, 7)],
)
def test_a_loop_is_simulated_only_as_often_as_its_result_needs(
    turns, feeds, reads, result, most, simulations
):
    run = lab.run(LOOP, [turns, feeds, reads])
    assert run and float(run.output.split()[1]) == result
    assert len(simulations) == most


def test_a_trace_sees_each_launch():
    with lab.trace() as trace:
        lab.run(LOOP, [2, 0, 0])
    assert (trace.counts.launches, trace.counts.flops) == (2, 2 << 16)


@pytest.mark.gpu
def test_on_a_gpu_the_time_is_measured():
    run = lab.run(LOOP, [20, 1, 1])
    seconds, result = map(float, run.output.split())
    assert run and seconds > 0 and result == 20 and "measured there" in str(run)
