// half: 5 bits of exponent and 10 of fraction.
#pragma once

namespace __lab::of_half {
__LAB_CONVERT(from_float_rn, unsigned short, "h", float, "f", "cvt.rn.f16.f32")
__LAB_CONVERT(from_float_rz, unsigned short, "h", float, "f", "cvt.rz.f16.f32")
__LAB_CONVERT(from_float_rd, unsigned short, "h", float, "f", "cvt.rm.f16.f32")
__LAB_CONVERT(from_float_ru, unsigned short, "h", float, "f", "cvt.rp.f16.f32")
__LAB_CONVERT(from_double, unsigned short, "h", double, "d", "cvt.rn.f16.f64")
__LAB_CONVERT(to_float, float, "f", unsigned short, "h", "cvt.f32.f16")
}

#define __ONE __half
#define __TWO __half2
#define __NAMED(before, after) before##half##after
#define __KIND "f16"
#define __IS_NATIVE 1
#include "small_float.h"

typedef __half half, __nv_half, nv_half;
typedef __half2 half2, __nv_half2, nv_half2;
__LAB half2 __half2half2(half a) { return {a, a}; }
