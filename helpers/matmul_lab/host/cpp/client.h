// How a program reaches the runtime, which is in another process: `host/channel.py` has that end.
#pragma once
#include <cstdint>
#include <initializer_list>
#include <typeinfo>

#include "driver_types.h"
#include "vector_types.h"

namespace __lab {
// The place of a call. As a default argument, it is filled in where the caller stands.
struct Here {
    const char* file;
    int line;
    explicit Here(const char* file = __builtin_FILE(), int line = __builtin_LINE())
        : file(file), line(line) {}
};

cudaError_t request(const char* name, Here here, std::initializer_list<int64_t> args);
template <class... Args>
cudaError_t call(const char* name, Here here, Args... args) {
    return request(name, here, {(int64_t)args...});
}

// The size of the variable, `malloc` or `new` that holds a host address, and the code that made it.
struct Heap { const void* start; size_t size; const void* caller; };
Heap heap_block(const volatile void* address);

// What `host/rewriting.py` writes into a program.
struct Enrolled {
    Enrolled(int64_t unit, const std::type_info& kernel, const void* function);
    Enrolled(int64_t unit, const char* variable, const volatile void* address, size_t size,
             bool is_managed);
};
struct Launch {
    dim3 grid, block;
    size_t shared_bytes;
    cudaStream_t stream;
    Here here;
    bool is_configured;
    bool is_cooperative = false, has_cluster = false;
    dim3 cluster;
    cudaError_t status = cudaSuccess;  // once it has been made
};
Launch& next_launch();
inline void configure(Here here, dim3 grid, dim3 block, size_t bytes = 0, cudaStream_t stream = 0) {
    next_launch() = {grid, block, bytes, stream, here, true};
}
cudaError_t launch(const void* kernel, const void* const* args);
void start();
[[noreturn]] void device_only(Here here = Here());
[[noreturn]] void lacks(const char* what, Here here = Here());
void measured(const volatile void* variable, size_t size);  // for the next copy

// Where the bytes of an argument are. Those of a reference are the address of its target.
template <class T>
struct Passed {
    const void* bytes;
    Passed(const T& value) : bytes((const void*)__builtin_addressof(value)) {}
};
template <class T>
struct Passed<T&> {
    const void *target, *bytes = &target;
    Passed(T& value) : target((const void*)__builtin_addressof(value)) {}
};

template <int64_t UNIT, class Tag, class... Parameters>
struct Kernel {
    static inline Enrolled enrolled{UNIT, typeid(Tag), Tag::function()};
    static void stub(const Passed<Parameters>&... args) {
        const void* const addresses[] = {args.bytes..., nullptr};
        launch(&enrolled, addresses);
    }
};
}  // namespace __lab
