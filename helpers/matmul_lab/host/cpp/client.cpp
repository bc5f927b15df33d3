// The program's end of the connection. It sends each call, and does what the runtime asks of it.
#include <cxxabi.h>
#include <signal.h>

#include "cuda.h"
#include "system.h"

namespace __lab {
namespace {
// These two records, and the actions, have their twins in `host/channel.py`.
constexpr int MOST_ARGS = 40;
struct Request { char name[32], file[224]; int64_t line, busy, clock_reads, count, args[MOST_ARGS]; };
struct Command { int64_t action, address, size, detail; };
enum Action { RETURN, SEND, RECEIVE, MAP, UNMAP, PROTECT, PRINT };

constexpr size_t PAGE = 4096;  // the smallest that any system has
bool is_connected = false;
Lock lock;
thread_local int depth = 0;  // of calls: a signal's may come inside another
bool is_done = false;

// The program's clocks leave out the time that it has `waited` for the runtime, and add what is
// `owed`: the time for which it would have waited for a GPU. All are in nanoseconds.
Times waited, resumed;
int64_t owed = 0, clock_reads = 0;

template <class Transfer>
void transfer_all(Transfer transfer, char* data, size_t size) {
    for (size_t done = 0; done < size;) {
        int64_t count = transfer(data + done, size - done);
        if (count <= 0) _exit(1);  // the runtime has gone
        done += count;
    }
}
void send(const void* data, size_t size) { transfer_all(write_some, (char*)data, size); }
void receive(void* data, size_t size) { transfer_all(read_some, (char*)data, size); }

void tell(const char* name, Here here, const int64_t* args, size_t count, int64_t busy = 0) {
    Request message{};
    strncpy(message.name, name, sizeof message.name - 1);
    strncpy(message.file, here.file, sizeof message.file - 1);
    message.line = here.line, message.clock_reads = clock_reads, message.count = count;
    message.busy = busy;
    if (count) memcpy(message.args, args, count * sizeof *args);
    send(&message, sizeof message);
}

void answer(int64_t result) { tell("answer", Here("", 0), &result, 1); }

// A bad pointer must crash here, as it would inside CUDA, and not halfway through a transfer.
void touch(volatile char* data, size_t size, bool for_writing) {
    for (size_t at = 0; at < size; at += PAGE - (uintptr_t)(data + at) % PAGE) {
        char byte = data[at];
        if (for_writing) data[at] = byte;
    }
}

bool map(char* address, size_t size, size_t path_length) {
    char path[4096] = {};
    receive(path, path_length);
    return map_file(address, size, path);
}

void print(size_t size) {
    char part[PAGE];
    for (size_t count; (count = size < PAGE ? size : PAGE); size -= count) {
        receive(part, count);
        fwrite(part, 1, count, stdout);
    }
}

void obey(const Command& command) {
    char* data = (char*)command.address;
    switch (command.action) {
        case SEND: touch(data, command.size, false), answer(0), send(data, command.size); break;
        case RECEIVE: touch(data, command.size, true), answer(0), receive(data, command.size); break;
        case MAP: answer(map(data, command.size, command.detail)); break;
        case UNMAP: unmap(data, command.size); break;
        case PROTECT: protect(data, command.size, command.detail); break;
        case PRINT: print(command.size); break;
    }
}

void connect();

int64_t exchange(const char* name, Here here, const int64_t* args, size_t count) {
    connect();
    if (is_done) return cudaErrorCudartUnloading;
    if (depth++ == 0) lock.take();
    // The lesser of the two leaves out both other programs' turns and a coarse clock's jumps.
    Times began = times();
    tell(name, here, args, count, min(began.wall - resumed.wall, began.cpu - resumed.cpu));
    Command command;
    while (receive(&command, sizeof command), command.action != RETURN) obey(command);
    if (--depth == 0) {
        resumed = times(), owed += command.size;
        waited.wall += resumed.wall - began.wall, waited.cpu += resumed.cpu - began.cpu;
        lock.give_back();
    }
    return command.detail;
}

// The runtime hears of a crash, with the calls that led to it. It may let the program go on.
bool survives(int number, const void* address) {
    if (number == OUT_OF_TIME && depth > 0) return true;  // it will be sent again
    constexpr int FACTS = 2;
    void* frames[MOST_ARGS - FACTS];
    int count = backtrace(frames, MOST_ARGS - FACTS);
    int64_t args[MOST_ARGS] = {number, (int64_t)address};
    for (int i = 0; i < count; ++i) args[FACTS + i] = (int64_t)frames[i];
    if (depth == 0) fflush(stdout);
    return exchange("signal", Here("", 0), args, FACTS + count) == cudaSuccess;
}

void connect() {
    if (is_connected) return;
    long long handle = 0, seconds = 0, file_bytes = 0;
    const char* settings = getenv("MATMUL_LAB_RUNTIME");
    if (!settings || sscanf(settings, "%lld %lld %lld", &handle, &seconds, &file_bytes) != 3) _exit(1);
    prepare(handle, seconds, file_bytes);
    is_connected = true;
    catch_crashes<survives>();
    call("hello", Here("", 0), program_start(), __builtin_frame_address(0));
    atexit([] { call("exit", Here("", 0)), is_done = true; });
}

// Before the program's own static objects, so that they are destroyed before we say "exit".
__attribute__((constructor(101))) void connect_first() { connect(); }

// Some of the heap's blocks. A new one takes the slot of any other, which then goes unchecked.
constexpr size_t SLOTS = 4093;
Heap blocks[SLOTS];
Heap& slot_of(const void* start) { return blocks[(uintptr_t)start / 16 % SLOTS]; }
thread_local Heap variables[2];  // that the copy in progress is given
}  // namespace

cudaError_t request(const char* name, Here here, std::initializer_list<int64_t> args) {
    return (cudaError_t)exchange(name, here, args.begin(), args.size());
}

void measured(const volatile void* variable, size_t size) {
    if (size != SIZE_MAX) variables[1] = variables[0], variables[0] = {(void*)variable, size};
}

Heap heap_block(const volatile void* address) {
    for (Heap& variable : variables)
        if (address && variable.start == address) return std::exchange(variable, {});
    for (Heap block : blocks)
        if (block.start && (uintptr_t)address - (uintptr_t)block.start < block.size) return block;
    return {};
}

Enrolled::Enrolled(int64_t unit, const std::type_info& kernel, const void* function) {
    char* name = abi::__cxa_demangle(kernel.name(), nullptr, nullptr, nullptr);
    const char* text = name ? name : kernel.name();
    call("enrol_kernel", Here("", 0), unit, this, function, text, strlen(text));
    free(name);
}

Enrolled::Enrolled(int64_t unit, const char* name, const volatile void* address, size_t size,
                   bool is_managed) {
    call("enrol_variable", Here("", 0), unit, address, size, is_managed, name, strlen(name));
}

extern "C" void __lab_enrol(const char* unit) { call("enrol_unit", Here("", 0), unit, strlen(unit)); }

void lacks(const char* what, Here here) { call("lacks", here, what, strlen(what)), abort(); }

void start() { call("start", Here("", 0)); }

void device_only(Here here) { call("device_only", here), abort(); }

Launch& next_launch() {
    thread_local Launch next{{}, {}, 0, 0, Here("", 0), false};
    return next;
}

cudaError_t launch(const void* kernel, const void* const* args) {
    Launch l = next_launch();
    next_launch().is_configured = false;
    if (!l.is_configured) abort();  // a call through a pointer: any other does not compile
    return next_launch().status = call(
        "launch", l.here, kernel, args, l.grid.x, l.grid.y, l.grid.z, l.block.x, l.block.y, l.block.z,
        l.shared_bytes, l.stream, l.is_cooperative, l.has_cluster, l.cluster.x, l.cluster.y, l.cluster.z);
}

// The other attributes are hints, or allow an overlap that a GPU is free not to make.
void Placed::apply() const {
    configure(here, config->gridDim, config->blockDim, config->dynamicSmemBytes, config->stream);
    Launch& next = next_launch();
    for (unsigned i = 0; i < config->numAttrs; ++i) {
        const cudaLaunchAttribute& given = config->attrs[i];
        const auto& sides = given.val.clusterDim;
        if (given.id == cudaLaunchAttributeCooperative) next.is_cooperative = given.val.cooperative;
        if (given.id == cudaLaunchAttributeClusterDimension)
            next.has_cluster = true, next.cluster = dim3(sides.x, sides.y, sides.z);
    }
}

#ifdef __GLIBC__  // which lets a program stand in for these functions
static int64_t program_clock(clockid_t which) {
    bool is_cpu = which == CLOCK_PROCESS_CPUTIME_ID || which == CLOCK_THREAD_CPUTIME_ID;
    ++clock_reads;
    return system_clock(which) + owed - (is_cpu ? waited.cpu : waited.wall);
}

static void* noted(void* start, size_t size, const void* caller) {
    slot_of(start) = {start, size, caller};
    return start;
}

static void* forgotten(void* start) {
    if (slot_of(start).start == start) slot_of(start) = {};
    return start;
}

extern "C" {
int clock_gettime(clockid_t which, timespec* time) noexcept {
    int64_t now = program_clock(which);
    *time = {now / BILLION, now % BILLION};
    return 0;
}
int gettimeofday(timeval* time, void*) noexcept {
    int64_t now = program_clock(CLOCK_REALTIME);
    *time = {now / BILLION, now % BILLION / 1000};
    return 0;
}
clock_t clock() noexcept {
    return program_clock(CLOCK_PROCESS_CPUTIME_ID) / (BILLION / CLOCKS_PER_SEC);
}
time_t time(time_t* copy) noexcept {
    time_t now = program_clock(CLOCK_REALTIME) / BILLION;
    return copy ? *copy = now : now;
}

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void*, size_t);
void __libc_free(void*);
#define CALLER __builtin_return_address(0)
void* malloc(size_t size) noexcept { return noted(__libc_malloc(size), size, CALLER); }
void* calloc(size_t count, size_t size) noexcept {
    return noted(__libc_calloc(count, size), count * size, CALLER);
}
void* realloc(void* old, size_t size) noexcept {
    return noted(__libc_realloc(forgotten(old), size), size, CALLER);
}
void free(void* start) noexcept { __libc_free(forgotten(start)); }
}
#endif
}  // namespace __lab

const char* cudaGetErrorString(cudaError_t error) {
#define TEXT(name, number, text) if (error == name) return text;
    LAB_ERRORS(TEXT)
    return "unrecognized error code";
}

const char* cudaGetErrorName(cudaError_t error) {
#define NAME(name, number, text) if (error == name) return #name;
    LAB_ERRORS(NAME)
    return "unrecognized error code";
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* found, int device, __lab::Here here) {
    *found = {};
    if (auto error = __lab::call("device_name", here, found->name, device)) return error;
    int value;
#define FILL(field, name, number) \
    cudaDeviceGetAttribute(&value, cudaDevAttr##name, device, here), found->field = value;
    LAB_PROPERTIES(FILL)
    size_t free;
    return cudaMemGetInfo(&free, &found->totalGlobalMem, here);
}

// These two are often called through a pointer, so the runtime finds their line from the caller's code.
CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType element, cuuint32_t axes,
                                void* address, const cuuint64_t* shape, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t* steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
    return CUresult(__lab::call("tensor_map_encode", __lab::Here("", 0), __builtin_return_address(0),
                                map, __lab::heap_block(map).start, element, axes, address, shape,
                                strides, box, steps, interleave, swizzle, promotion, fill));
}

CUresult cuTensorMapReplaceAddress(CUtensorMap* map, void* address) {
    return CUresult(__lab::call("tensor_map_replace", __lab::Here("", 0), __builtin_return_address(0),
                                map, address));
}

CUresult cuGetErrorName(CUresult result, const char** name) {
#define RESULT(known, number) if (result == known) return *name = #known, CUDA_SUCCESS;
    LAB_RESULTS(RESULT)
    return *name = nullptr, CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult result, const char** text) {
    if (CUresult unknown = cuGetErrorName(result, text)) return unknown;
    return *text = cudaGetErrorString(cudaError_t(result)), CUDA_SUCCESS;
}

cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long,
                                    cudaDriverEntryPointQueryResult* found, __lab::Here here) {
    if (found) *found = cudaDriverEntryPointSuccess;
#define ENTRY(known) if (!strcmp(name, #known)) return *function = (void*)known, cudaSuccess;
    ENTRY(cuTensorMapEncodeTiled) ENTRY(cuTensorMapReplaceAddress) ENTRY(cuGetProcAddress)
    ENTRY(cuGetErrorName) ENTRY(cuGetErrorString)
    char what[256];
    snprintf(what, sizeof what, "a part of the driver API (`%s`)", name);
    __lab::lacks(what, here);
}

CUresult cuGetProcAddress(const char* name, void** function, int, cuuint64_t flags,
                          CUdriverProcAddressQueryResult* found) {
    if (found) *found = CU_GET_PROC_ADDRESS_SUCCESS;
    return CUresult(cudaGetDriverEntryPoint(name, function, flags, nullptr, __lab::Here("", 0)));
}
