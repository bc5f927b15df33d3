// bfloat16: the upper half of a float. A T4 has no instructions for it, so these use its bits.
#pragma once
#include "cuda_fp16.h"

namespace __lab::of_bfloat16 {
// What is added before the lower half is dropped settles which way it rounds.
__LAB unsigned short upper_half(float x, unsigned added) {
    return isnan(x) ? 0x7fff : (__float_as_uint(x) + added) >> 16;
}
__LAB unsigned short from_float_rn(float x) { return upper_half(x, 0x7fff + (__float_as_uint(x) >> 16 & 1)); }
__LAB unsigned short from_float_rz(float x) { return upper_half(x, 0); }
__LAB unsigned short from_float_rd(float x) { return upper_half(x, x < 0 ? 0xffff : 0); }
__LAB unsigned short from_float_ru(float x) { return upper_half(x, x > 0 ? 0xffff : 0); }
__LAB unsigned short from_double(double x) {  // an odd last bit keeps it from rounding twice
    float cut = __double2float_rz(x);
    return from_float_rn(__uint_as_float(__float_as_uint(cut) | (cut != x)));
}
__LAB float to_float(unsigned short bits) { return __uint_as_float(unsigned(bits) << 16); }
}

#define __ONE __nv_bfloat16
#define __TWO __nv_bfloat162
#define __NAMED(before, after) before##bfloat16##after
#define __KIND "bf16"
#define __IS_NATIVE 0
#include "small_float.h"

typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;
__LAB nv_bfloat162 __bfloat162bfloat162(nv_bfloat16 a) { return {a, a}; }
