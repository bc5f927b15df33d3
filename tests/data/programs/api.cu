// Calls of the runtime API, right and wrong, with what each returns. The argument picks a group.
// `tests/capture_programs.py` keeps what this prints when nvcc builds it for a real GPU.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cassert>
#include <cstdio>
#include <cstring>
#include <memory>
#include <string>

#define SHOW(call) printf("%s: %s\n", #call, cudaGetErrorName(call))
#define LAUNCH(...) (__VA_ARGS__, printf("%s: %s\n", #__VA_ARGS__, cudaGetErrorName(cudaGetLastError())))

__constant__ int table[4];
__device__ int counter = 5;
__device__ __managed__ int shared_counter = 7;

__global__ void fill(int* out, int value) { out[threadIdx.x] = value + threadIdx.x; }
__global__ void nothing() {}
__global__ void __launch_bounds__(64) narrow() {}
__global__ void count() { counter += table[1], shared_counter += 1; }
__global__ void fails(int n) { assert(n < 0); }
__global__ void speak(int n) { printf("kernel %d\n", n); }
__global__ void spin(int* out, int turns) {
    for (int i = 0; i < turns; ++i) out[0] = out[0] * 3 + out[1 + i % 2];
}
struct Node { Node* next; int value; };
__global__ void walk(Node* nodes, int* total) {
    for (Node* node = nodes; node; node = node->next) *total += node->value;
    nodes[2].next = nodes;
}
__global__ void rows(int** table) { table[threadIdx.x][1] = 10 + threadIdx.x; }

int host[64], other[64], *d, *e, *pinned, *managed;

void texts() {
    for (int code : {0, 1, 2, 3, 4, 9, 12, 13, 16, 17, 21, 35, 52, 98, 100, 101, 209, 400, 600, 700,
                     701, 702, 710, 715, 716, 719, 801, 999})
        printf("%d %s: %s\n", code, cudaGetErrorName(cudaError_t(code)), cudaGetErrorString(cudaError_t(code)));
}

void directions() {
    int* pointers[] = {host, d, pinned, managed, other, e, pinned + 32, managed + 32};
    const char* names[] = {"host", "device", "pinned", "managed"};
    for (int kind = 0; kind < 6; ++kind)
        for (int from = 0; from < 4; ++from)
            for (int to = 0; to < 4; ++to) {
                cudaError_t error = cudaMemcpy(pointers[4 + to], pointers[from], 16, cudaMemcpyKind(kind));
                cudaDeviceSynchronize();
                printf("kind %d, %s to %s: %s\n", kind, names[from], names[to], cudaGetErrorName(error));
            }
}

void memory() {
    int* p = host;
    SHOW(cudaMalloc(&p, 0));
    printf("%d\n", p == nullptr);
    SHOW(cudaMalloc(&p, size_t(1) << 50));
    SHOW(cudaPeekAtLastError());
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaGetLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaMalloc((void**)nullptr, 4));
    SHOW(cudaMallocManaged(&p, 0));
    SHOW(cudaMemcpy(d, host, 0, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(nullptr, host, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(d, nullptr, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(d + 1, host, 256, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(host, d + 1, 256, cudaMemcpyDeviceToHost));
    SHOW(cudaMemset(d, 0, 260));
    SHOW(cudaMemset(host, 0, 4));
    SHOW(cudaMemset(pinned, 1, 4));
    printf("%x\n", pinned[0]);
    SHOW(cudaFree(nullptr));
    SHOW(cudaFree(host));
    SHOW(cudaFree(d + 1));
    SHOW(cudaFree(pinned));
    SHOW(cudaFreeHost(d));
    SHOW(cudaFreeHost(host));
    SHOW(cudaFree(e));
    SHOW(cudaFree(e));
    SHOW(cudaMemcpy(e, host, 4, cudaMemcpyHostToDevice));
    for (int* q : {host, d, managed}) {
        cudaPointerAttributes found;
        cudaPointerGetAttributes(&found, q);
        printf("type %d\n", found.type);
    }
    std::unique_ptr<int, decltype(&cudaFree)> owner(d, cudaFree);
}

void pitched() {
    size_t pitch;
    char *p, text[3][5] = {"abcd", "efgh", "ijkl"}, back[3][8];
    memset(back, '.', sizeof back);
    SHOW(cudaMallocPitch(&p, &pitch, 5, 3));
    printf("pitch %zu\n", pitch);
    SHOW(cudaMemcpy2D(p, pitch, text, 5, 4, 3, cudaMemcpyHostToDevice));
    SHOW(cudaMemset2D(p + 1, pitch, '-', 2, 2));
    SHOW(cudaMemcpy2D(back, 8, p, pitch, 4, 3, cudaMemcpyDeviceToHost));
    printf("%.24s\n", back[0]);
    SHOW(cudaMemcpy2D(p, pitch, text, 3, 4, 3, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy2D(p, pitch, host, 5, 4, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemset2D(p, 2, 0, 4, 2));
}

void symbols() {
    int values[4] = {1, 2, 3, 4}, result = 0;
    size_t size;
    void* address;
    SHOW(cudaMemcpyToSymbol(table, values + 2, 8, 4));
    count<<<1, 1>>>();
    SHOW(cudaMemcpyFromSymbol(&result, counter, 4));
    printf("%d %d\n", result, shared_counter);
    SHOW(cudaGetSymbolSize(&size, table));
    SHOW(cudaGetSymbolAddress(&address, counter));
    SHOW(cudaMemcpy(&result, address, 4, cudaMemcpyDeviceToHost));
    printf("%zu %d\n", size, result);
    SHOW(cudaMemcpyToSymbol(table, host, 20));
    SHOW(cudaMemcpyToSymbol(&counter, values, 4));
    SHOW(cudaMemcpyToSymbol("counter", values, 4));
    SHOW(cudaMemcpyToSymbol(d, values, 4));
    SHOW(cudaMemcpyToSymbol(table, values, 4, 0, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(table, values, 4, cudaMemcpyHostToDevice));
}

void launches() {
    LAUNCH(nothing<<<1, 1025>>>());
    LAUNCH(nothing<<<1, dim3(33, 32)>>>());
    LAUNCH(nothing<<<0, 1>>>());
    LAUNCH(nothing<<<1, 0>>>());
    LAUNCH(nothing<<<dim3(1, 65536), 1>>>());
    LAUNCH(nothing<<<1, dim3(1, 1, 65)>>>());
    LAUNCH(narrow<<<1, 128>>>());
    LAUNCH(nothing<<<1, 1, 48 * 1024>>>());
    LAUNCH(nothing<<<1, 1, 48 * 1024 + 1>>>());
    SHOW(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000));
    LAUNCH(nothing<<<1, 1, 60000>>>());
    SHOW(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20));
    nothing<<<1, 2000>>>();
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaPeekAtLastError());
    int value = 40;
    void* args[] = {&d, &value};
    SHOW(cudaLaunchKernel((void*)fill, 1, 4, args, 0, 0));
    cudaMemcpy(host, d, 16, cudaMemcpyDeviceToHost);
    printf("%d\n", host[3]);
    SHOW(cudaSetDevice(99));
    speak<<<1, 1>>>(1);
    printf("host\n");
    SHOW(cudaDeviceSynchronize());
}

void events() {
    cudaEvent_t start, stop, plain;
    cudaStream_t stream;
    float ms;
    cudaEventCreate(&start), cudaEventCreate(&stop), cudaStreamCreate(&stream);
    cudaEventCreateWithFlags(&plain, cudaEventDisableTiming);
    SHOW(cudaEventQuery(start));
    SHOW(cudaEventSynchronize(start));
    SHOW(cudaEventElapsedTime(&ms, start, stop));
    cudaEventRecord(start, stream), cudaEventRecord(plain, stream);
    spin<<<1, 1, 0, stream>>>(d, 20000);
    cudaEventRecord(stop, stream);
    SHOW(cudaEventElapsedTime(&ms, start, stop));
    SHOW(cudaEventSynchronize(stop));
    SHOW(cudaEventElapsedTime(&ms, start, stop));
    printf("%d\n", ms > 0);
    SHOW(cudaEventElapsedTime(&ms, plain, stop));
    SHOW(cudaEventRecord(nullptr));
    SHOW(cudaStreamQuery(stream));
    SHOW(cudaStreamDestroy(stream));
    SHOW(cudaStreamDestroy(0));
}

void pointers() {
    Node* nodes;
    cudaMallocManaged(&nodes, 3 * sizeof(Node));
    for (int i = 0; i < 3; ++i) nodes[i] = {i < 2 ? nodes + i + 1 : nullptr, 1 << i};
    managed[0] = 0;
    walk<<<1, 1>>>(nodes, managed);
    cudaDeviceSynchronize();
    printf("%d %d\n", managed[0], nodes[2].next == nodes);
    int *both[] = {d, e + 2}, **table;
    cudaMalloc(&table, sizeof both);
    cudaMemcpy(table, both, sizeof both, cudaMemcpyHostToDevice);
    rows<<<1, 2>>>(table);
    cudaMemcpy(host, e, 16, cudaMemcpyDeviceToHost);
    fill<<<1, 2>>>(pinned, 20);
    cudaDeviceSynchronize();
    printf("%d %d\n", host[3], pinned[1]);
}

void small_floats() {
    for (float x : {0.f, -0.f, 1.f, 0.1f, 1.00048828125f, 1.00146484375f, 65519.f, 65520.f, 3e-8f,
                    2.9e-8f, 6.1e-5f, -1e30f, 3.4e38f, 1e-40f, 1.00390625f}) {
        half a = __float2half(x);
        nv_bfloat16 b = __float2bfloat16(x);
        printf("%a %a\n", __half2float(a), __bfloat162float(b));
    }
}

void after_a_fault() {
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaGetLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaMalloc(&e, 4));
    SHOW(cudaMemcpy(host, d, 4, cudaMemcpyDeviceToHost));
    LAUNCH(nothing<<<1, 1>>>());
    SHOW(cudaFree(d));
}

int main(int, char** argv) {
    std::string group = argv[1];
    cudaMalloc(&d, 256), cudaMalloc(&e, 256), cudaMallocHost(&pinned, 256), cudaMallocManaged(&managed, 256);
    cudaMemset(d, 0, 256), cudaMemset(e, 0, 256), cudaDeviceSynchronize();
    if (group == "texts") texts();
    if (group == "directions") directions();
    if (group == "memory") memory();
    if (group == "pitched") pitched();
    if (group == "symbols") symbols();
    if (group == "launches") launches();
    if (group == "events") events();
    if (group == "pointers") pointers();
    if (group == "small_floats") small_floats();
    if (group == "null") fill<<<1, 1>>>(nullptr, 0), after_a_fault();
    if (group == "host") fill<<<1, 1>>>(host, 0), after_a_fault();
    if (group == "far") fill<<<1, 1>>>(d + (1ll << 34), 0), after_a_fault();
    if (group == "misaligned") fill<<<1, 1>>>((int*)((char*)d + 1), 0), after_a_fault();
    if (group == "assert") fails<<<1, 1>>>(1), after_a_fault();
}
