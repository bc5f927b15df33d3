// `system.h`, for Windows. It has no signals, so its exceptions are given their numbers.
#pragma once
#define NOMINMAX
#define WIN32_LEAN_AND_MEAN
#include <fcntl.h>
#include <io.h>
#include <windows.h>
#include <winsock2.h>

namespace __lab {
namespace {
constexpr int OUT_OF_TIME = -1;  // no such signal comes: the runtime just ends the program
constexpr size_t LONGEST_PART = 1 << 20;
SOCKET connection;

struct Lock {
    SRWLOCK mutex = SRWLOCK_INIT;
    void take() { AcquireSRWLockExclusive(&mutex); }
    void give_back() { ReleaseSRWLockExclusive(&mutex); }
};

Times times() {  // its count of a process's time is too coarse to be of use
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks), QueryPerformanceFrequency(&rate);
    int64_t now = double(ticks.QuadPart) / rate.QuadPart * BILLION;
    return {now, now};
}

int64_t read_some(char* data, size_t size) { return ::recv(connection, data, min(size, LONGEST_PART), 0); }
int64_t write_some(char* data, size_t size) { return ::send(connection, data, min(size, LONGEST_PART), 0); }

bool map_file(char* address, size_t size, const char* name) {
    HANDLE mapping = OpenFileMappingA(FILE_MAP_WRITE, false, name);
    void* mapped = MapViewOfFileEx(mapping, FILE_MAP_WRITE, 0, 0, size, address);
    CloseHandle(mapping);
    return mapped == address;
}
void unmap(char* address, size_t) { UnmapViewOfFile(address); }
void protect(char* address, size_t size, int allowed) {
    DWORD before;
    VirtualProtect(address, size, allowed & WRITE ? PAGE_READWRITE : allowed ? PAGE_READONLY : PAGE_NOACCESS,
                   &before);
}

void prepare(SOCKET handle, int64_t, int64_t) {
    WSADATA sockets;
    WSAStartup(MAKEWORD(2, 2), &sockets);
    connection = handle;
    for (FILE* stream : {stdout, stderr}) _setmode(_fileno(stream), _O_BINARY);  // no "\r\n"
    setvbuf(stdout, nullptr, _IONBF, 0);  // it cannot buffer by lines
}

const void* program_start() { return GetModuleHandleA(nullptr); }

int backtrace(void**, int) { return 0; }  // the runtime finds lines only in an ELF file

[[noreturn]] void end_as_if_by(int number) { _exit(128 + number); }

template <Survives survives>
LONG CALLBACK on_exception(EXCEPTION_POINTERS* info) {
    const EXCEPTION_RECORD& what = *info->ExceptionRecord;
    int number = SIGSEGV;
    const void* address = &what;  // which is on the stack
    switch (what.ExceptionCode) {
        case EXCEPTION_ACCESS_VIOLATION: address = (void*)what.ExceptionInformation[1]; break;
        case EXCEPTION_STACK_OVERFLOW: break;
        case EXCEPTION_INT_DIVIDE_BY_ZERO: number = SIGFPE; break;
        case EXCEPTION_ILLEGAL_INSTRUCTION: number = SIGILL; break;
        default: return EXCEPTION_CONTINUE_SEARCH;
    }
    if (!survives(number, address)) end_as_if_by(number);
    return EXCEPTION_CONTINUE_EXECUTION;
}

template <Survives survives>
void catch_crashes() {
    ULONG room = 1 << 17;  // for when the stack itself has run out
    SetThreadStackGuarantee(&room);
    AddVectoredExceptionHandler(true, on_exception<survives>);
    signal(SIGABRT, [](int number) { survives(number, nullptr), end_as_if_by(number); });
}
}  // namespace
}  // namespace __lab
