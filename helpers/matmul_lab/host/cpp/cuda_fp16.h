// `half`, for the host.
#pragma once
#include "small_floats.h"

LAB_SMALL_FLOAT(__half, half, 5)
typedef __half half, nv_half, __nv_half;
typedef __half2 half2, nv_half2, __nv_half2;
