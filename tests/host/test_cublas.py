"""cuBLAS's products agree with plain loops on either device, and their misuse is explained."""

import pytest

import matmul_lab as lab

MENU = r"""
#include <cublas_v2.h>
#include <cstring>
const int m = 5, n = 3, k = 4, SIZE = 64;
__global__ void by_rows(const float* a, const float* b, float* c) {
    float sum = 0;
    for (int i = 0; i < k; ++i) sum += a[threadIdx.y * k + i] * b[i * n + threadIdx.x];
    c[threadIdx.y * n + threadIdx.x] = sum;
}
float value(int i, int seed) { return (i * seed + i / 3) % 7 - 3; }
template <class T> T* filled(int seed) {
    T host[SIZE], *device;
    for (int i = 0; i < SIZE; ++i) host[i] = value(i, seed);
    cudaMalloc(&device, sizeof host);
    cublasSetVector(SIZE, sizeof(T), host, 1, device, 1);
    return device;
}
// How many elements differ from 2 A B + 3 C, with A(i, p) at a0 + i * ai + p * ap, and so on.
template <class T> int wrong(T* c, int rows, int cols, int depth, int a0, int ai, int ap, int b0,
                             int bp, int bj, int c0, int ci, int cj) {
    T got[SIZE];
    cublasGetVector(SIZE, sizeof(T), c, 1, got, 1);
    int count = 0;
    for (int i = 0; i < rows; ++i)
        for (int j = 0; j < cols; ++j) {
            float sum = 0;
            for (int p = 0; p < depth; ++p)
                sum += value(a0 + i * ai + p * ap, 2) * value(b0 + p * bp + j * bj, 3);
            int at = c0 + i * ci + j * cj;
            count += float(got[at]) != 2 * sum + 3 * value(at, 5);
        }
    return count;
}
#define IS(name) (!strcmp(argv[1], name))
int main(int, char** argv) {
    cublasHandle_t h;
    cublasCreate(&h);
    const auto N = CUBLAS_OP_N, T = CUBLAS_OP_T;
    float *a = filled<float>(2), *b = filled<float>(3), *c, *own;
    float two = 2, three = 3, one = 1, zero = 0;
    cudaMalloc(&own, m * n * sizeof(float));
    if (IS("right")) {
        cublasSgemm(h, T, N, m, n, k, &two, a, 6, b, 7, &three, c = filled<float>(5), 8);
        printf("%d", wrong(c, m, n, k, 0, 6, 1, 0, 1, 7, 0, 1, 8));
        double two64 = 2, three64 = 3, *c64 = filled<double>(5);
        cublasDgemmStridedBatched(h, N, T, m, n, k, &two64, filled<double>(2), m, 20,
                                  filled<double>(3), n, 0, &three64, c64, m, 16, 2);
        printf("%d", wrong(c64, m, n, k, 20, 1, m, 0, n, 1, 16, 1, m));
        half two16 = 2, three16 = 3, *c16 = filled<half>(5);
        cublasHgemm(h, N, N, m, n, k, &two16, filled<half>(2), m, filled<half>(3), k,
                    &three16, c16, m);
        printf("%d", wrong(c16, m, n, k, 0, 1, m, 0, 1, k, 0, 1, m));
        cublasGemmEx(h, N, N, m, n, k, &two, filled<nv_bfloat16>(2), CUDA_R_16BF, m,
                     filled<nv_bfloat16>(3), CUDA_R_16BF, k, &three, c = filled<float>(5),
                     CUDA_R_32F, m, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
        printf("%d", wrong(c, m, n, k, 0, 1, m, 0, 1, k, 0, 1, m));
        cublasSgemv(h, T, k, m, &two, a, k, b, -2, &three, c = filled<float>(5), 3);
        printf("%d", wrong(c, m, 1, k, 0, k, 1, 2 * (k - 1), -2, 0, 0, 3, 0));
        float dot, expected = 0;
        cublasSaxpy(h, 9, &two, a, 1, b, 2);
        cublasSdot(h, 9, a, 1, b, 2, &dot);
        for (int i = 0; i < 9; ++i) expected += value(i, 2) * (2 * value(i, 2) + value(2 * i, 3));
        printf("%d", dot != expected);
    }
    by_rows<<<1, dim3(n, m)>>>(a, b, own);
    cudaMalloc(&c, m * n * sizeof(float));
    cudaEvent_t start, stop;
    cudaEventCreate(&start), cudaEventCreate(&stop), cudaEventRecord(start);
    int status = 0;
    if (IS("swapped")) status = cublasSgemm(h, N, N, n, m, k, &one, b, n, a, k, &zero, c, n);
    if (IS("by columns")) status = cublasSgemm(h, N, N, m, n, k, &one, a, m, b, k, &zero, c, m);
    if (IS("by rows")) status = cublasSgemm(h, N, N, m, n, k, &one, a, k, b, n, &zero, c, n);
    if (IS("beta")) status = cublasSgemm(h, N, N, n, m, k, &one, b, n, a, k, &one, c, n);
    if (IS("too big")) status = cublasSgemm(h, N, N, n, m, k, &one, b, n, a, k, &zero, c, m);
    if (IS("host")) status = cublasSaxpy(h, 1, &one, &two, 1, a, 1);
    if (IS("lacking")) cublasSscal(h, 1, &one, a, 1);
    float ms = 0;
    cudaEventRecord(stop), cudaEventSynchronize(stop), cudaEventElapsedTime(&ms, start, stop);
    printf(" %d %d", status, ms > 0);
    cudaDeviceReset();
}
"""


def test_each_product_agrees_with_a_loop():
    run = lab.run(MENU, ["right"])
    assert run and run.output.startswith("000000 ") and not run.warnings


def test_the_usual_swap_is_right_and_its_time_says_where_it_is_from():
    run = lab.run(MENU, ["swapped"])
    assert run and run.output == " 0 1" and not run.warnings
    assert any("cuBLAS" in caveat for caveat in run.caveats)


@pytest.mark.parametrize(
    ("choice", "kind", "status", "words"),
    [
        ("by columns", "column-major", 0, "swap A with B"),
        ("by rows", "bad-argument", 7, "swap A with B"),
        ("beta", "never-uploaded", 0, "set beta to 0"),
        ("too big", "out-of-bounds", 0, "leading dimension"),
        ("host", "host-pointer-in-kernel", 0, "for x"),
    ],
)
def test_a_mistake_is_explained_on_its_line(choice, kind, status, words):
    run = lab.run(MENU, [choice])
    (found,) = (*run.faults, *run.warnings)
    assert (found.kind, int(run.output.split()[0])) == (kind, status)
    assert f'"{choice}"' in MENU.split("\n")[found.line - 1]
    assert words in " ".join(found.message.split())


def test_another_call_is_refused_only_when_it_is_reached():
    with pytest.raises(lab.Unsupported, match="cublasSscal"):
        lab.run(MENU, ["lacking"])
