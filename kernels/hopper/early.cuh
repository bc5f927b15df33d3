// From sm_90 on, a launch may ask to start before the kernel ahead of it has ended, which hides
// about a microsecond of setting up. NVIDIA calls this programmatic dependent launch.
// On other GPUs, and in an ordinary launch, these do nothing.
#pragma once

// Call this before touching global memory.
__device__ inline void wait_for_last_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}
