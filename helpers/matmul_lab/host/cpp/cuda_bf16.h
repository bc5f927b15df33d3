// `nv_bfloat16`, for the host.
#pragma once
#include "small_floats.h"

LAB_SMALL_FLOAT(__nv_bfloat16, bfloat16, 8)
typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;
