// What the host's half needs of the headers <cuda/...>: their namespaces, the arithmetic of a grid,
// and the sizes of the types that go into a struct whose `sizeof` is a launch's shared memory.
// `host/rewriting.py` lists them.
#pragma once
#include <type_traits>

#include "cuda_runtime.h"

typedef uint64_t __mbarrier_t, __mbarrier_token_t;
namespace cuda {
namespace std { using namespace ::std; }
namespace ptx {}
namespace device::experimental {}
template <class A, class B> constexpr auto ceil_div(A a, B b) { return a / b + (a % b != 0); }
template <class A, class B> constexpr auto round_up(A a, B b) { return ceil_div(a, b) * b; }
template <class A, class B> constexpr auto round_down(A a, B b) { return a / b * b; }
enum thread_scope {
    thread_scope_system, thread_scope_device, thread_scope_block, thread_scope_thread = 10
};
template <thread_scope, class Completion = void> class barrier;
template <thread_scope SCOPE> class barrier<SCOPE> {
    uint64_t state;

  public:
    using arrival_token = uint64_t;
};
template <thread_scope> class pipeline;
template <thread_scope SCOPE, uint8_t STAGES> class pipeline_shared_state {
    barrier<SCOPE> produced[STAGES], consumed[STAGES];
    uint32_t references;
};
}  // namespace cuda
