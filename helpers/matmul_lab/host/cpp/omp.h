// OpenMP's calls, as they answer in a program with one thread. Its pragmas are ignored.
#pragma once
#include <time.h>

static inline void omp_set_num_threads(int count) {}
static inline void omp_set_dynamic(int is_on) {}
static inline int omp_get_thread_num(void) { return 0; }
static inline int omp_get_num_threads(void) { return 1; }
static inline int omp_get_max_threads(void) { return 1; }
static inline int omp_get_num_procs(void) { return 1; }
static inline double omp_get_wtime(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}
