// Copies from global to shared memory that go on while the thread works. A T4 makes them at once.
#pragma once
#include <hide_macros.h>

#if __CUDA_ARCH__ >= 800

__LAB void __pipeline_memcpy_async(void* to, const void* from, size_t size, size_t zeros = 0) {
    unsigned place = __cvta_generic_to_shared(to), wanted = size - zeros;
#define __LAB_COPY(cache, bytes)                                                         \
    if (size == bytes) {                                                                 \
        asm volatile("cp.async." cache ".shared.global [%0], [%1], " #bytes ", %2;"      \
                     ::"r"(place), "l"(from), "r"(wanted) : "memory");                   \
    }
    __LAB_COPY("cg", 16) else __LAB_COPY("ca", 8) else __LAB_COPY("ca", 4) else __trap();
#undef __LAB_COPY
}
__LAB void __pipeline_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// The instruction takes only a constant. To leave fewer groups under way than was asked is safe.
template <int MOST = 8> __LAB void __pipeline_wait_prior(size_t pending) {
    if (pending >= MOST) asm volatile("cp.async.wait_group %0;" ::"n"(MOST) : "memory");
    else if constexpr (MOST > 0) __pipeline_wait_prior<MOST - 1>(pending);
}

#else

__LAB void __pipeline_memcpy_async(void* to, const void* from, size_t size, size_t zeros = 0) {
    memcpy(to, from, size - zeros);
    memset((char*)to + size - zeros, 0, zeros);
}
__LAB void __pipeline_commit() {}
__LAB void __pipeline_wait_prior(size_t) {}

#endif
#include <restore_macros.h>
