// What `client.cpp` asks of the operating system. Each of the two files below has all of it.
#pragma once
#include <cstdint>

namespace __lab {
constexpr int64_t BILLION = 1000000000;
struct Times { int64_t wall, cpu; };  // in nanoseconds
enum Access { READ = 1, WRITE = 2 };  // as `host/context.py` has them
using Survives = bool(int number, const void* address);  // whether to go on after this signal
}  // namespace __lab

#ifdef _WIN32
#include "system_windows.h"
#else
#include "system_posix.h"
#endif
