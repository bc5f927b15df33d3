// What `client.cpp` asks of the operating system, which is Linux or macOS.
#pragma once
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

namespace __lab {
constexpr int64_t BILLION = 1000000000;
struct Times { int64_t wall, cpu; };  // in nanoseconds
enum Access { READ = 1, WRITE = 2 };  // as `host/context.py` has them
using Survives = bool(int number, const void* address);  // whether to go on after this signal

namespace {
constexpr int OUT_OF_TIME = SIGXCPU;
int connection;

struct Lock {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    void take() { pthread_mutex_lock(&mutex); }
    void give_back() { pthread_mutex_unlock(&mutex); }
};

int64_t system_clock(clockid_t which) {
    static auto read = (int (*)(clockid_t, timespec*))dlsym(RTLD_NEXT, "clock_gettime");
    timespec time{};
    read(which, &time);
    return time.tv_sec * BILLION + time.tv_nsec;
}

Times times() { return {system_clock(CLOCK_MONOTONIC), system_clock(CLOCK_PROCESS_CPUTIME_ID)}; }

template <class Transfer>
int64_t uninterrupted(Transfer transfer, char* data, size_t size) {
    ssize_t count;
    while ((count = transfer(connection, data, size)) < 0 && errno == EINTR) {}
    return count;
}
int64_t read_some(char* data, size_t size) { return uninterrupted(read, data, size); }
int64_t write_some(char* data, size_t size) { return uninterrupted(write, data, size); }

bool map_file(char* address, size_t size, const char* path) {
    int file = open(path, O_RDWR);
    void* mapped = mmap(address, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (mapped != address && mapped != MAP_FAILED) munmap(mapped, size);
    return mapped == address;
}
void unmap(char* address, size_t size) { munmap(address, size); }
void protect(char* address, size_t size, int allowed) {
    mprotect(address, size, (allowed & READ ? PROT_READ : 0) | (allowed & WRITE ? PROT_WRITE : 0));
}

void prepare(int handle, rlim_t seconds, rlim_t file_bytes) {
    connection = handle;
    rlimit time{seconds, seconds}, files{file_bytes, file_bytes}, none{};
    setrlimit(RLIMIT_CPU, &time);  // in case the runtime dies before it can stop us
    setrlimit(RLIMIT_FSIZE, &files);
    setrlimit(RLIMIT_CORE, &none);
    rlimit stack = {8 << 20, 8 << 20};  // as is usual. NVRTC lifts the limit that we inherit.
    setrlimit(RLIMIT_STACK, &stack);
    setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
}

const void* program_start() {
    Dl_info program{};
    dladdr((void*)&program_start, &program);
    return program.dli_fbase;
}

template <Survives survives>
void on_signal(int number, siginfo_t* info, void*) {
    if (survives(number, info->si_addr)) return;
    signal(number, SIG_DFL);
    raise(number);
}

template <Survives survives>
void catch_crashes() {
    static char room[1 << 17];  // for when the stack itself has run out
    stack_t stack{};
    stack.ss_sp = room, stack.ss_size = sizeof room;
    sigaltstack(&stack, nullptr);
    void* frame;
    backtrace(&frame, 1);  // its first call loads a library, which a handler must not do
    struct sigaction action{};
    action.sa_sigaction = on_signal<survives>;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    for (int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGXCPU, SIGXFSZ})
        sigaction(number, &action, nullptr);
}
}  // namespace
}  // namespace __lab
