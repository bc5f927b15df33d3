// The floats of 8 bits, for the host: they are stored, and converted to and from float.
#pragma once
#include "cuda_bf16.h"
#include "cuda_fp16.h"

typedef unsigned char __nv_fp8_storage_t;
namespace __lab {
// LARGEST is the bits of the largest finite number, at which a conversion saturates.
template <int EXPONENT_BITS, int LARGEST>
struct ByteFloat {
    static constexpr int FRACTION_BITS = 7 - EXPONENT_BITS, BIAS = (1 << (EXPONENT_BITS - 1)) - 1;
    static constexpr int ONE = 1 << FRACTION_BITS, NOT_A_NUMBER = 0x7f;
    __nv_fp8_storage_t __x;

    ByteFloat() = default;
    explicit ByteFloat(double x) {
        int exponent = x == 0 || !std::isfinite(x) ? 1 - BIAS : std::ilogb(x);
        if (exponent < 1 - BIAS) exponent = 1 - BIAS;  // a subnormal number
        double size = std::nearbyint(std::ldexp(std::fabs(x), FRACTION_BITS - exponent));
        size = std::fmin(size + double(exponent + BIAS - 1) * ONE, LARGEST);
        __x = std::isnan(x) ? NOT_A_NUMBER : int(size) | (std::signbit(x) ? 0x80 : 0);
    }
    operator float() const {
        int size = __x & 0x7f, exponent = size / ONE ? size / ONE : 1;
        float x = std::ldexp(float(size - (exponent - 1) * ONE), exponent - BIAS - FRACTION_BITS);
        if (size > LARGEST) x = size % ONE ? NAN : INFINITY;
        return __x & 0x80 ? -x : x;
    }
};
}  // namespace __lab
struct __nv_fp8_e4m3 : __lab::ByteFloat<4, 0x7e> { using ByteFloat::ByteFloat; };
struct __nv_fp8_e5m2 : __lab::ByteFloat<5, 0x7b> { using ByteFloat::ByteFloat; };
