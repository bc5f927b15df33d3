// The floats of 8 bits, for the host: they are stored, and converted to and from float.
#pragma once
#include "cuda_bf16.h"
#include "cuda_fp16.h"

typedef unsigned char __nv_fp8_storage_t;
namespace __lab {
// LARGEST is the bits of the largest finite number, at which a conversion saturates.
template <int EXPONENT_BITS, int LARGEST>
struct ByteFloat {
    using Format = FloatFormat<8, EXPONENT_BITS>;
    __nv_fp8_storage_t __x;

    ByteFloat() = default;
    explicit ByteFloat(double x) : __x(Format::encode(x, LARGEST)) {}
    operator float() const { return Format::decode(__x, LARGEST); }
};
}  // namespace __lab
struct __nv_fp8_e4m3 : __lab::ByteFloat<4, 0x7e> { using ByteFloat::ByteFloat; };
struct __nv_fp8_e5m2 : __lab::ByteFloat<5, 0x7b> { using ByteFloat::ByteFloat; };
