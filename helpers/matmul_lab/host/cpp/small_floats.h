// A float of 16 bits on the host: it is stored, and converted to and from float for everything else.
#pragma once
#include <cmath>
#include <type_traits>

namespace __lab {
// The bits of a float of any width, whose sign is the top bit.
template <int BITS, int EXPONENT_BITS>
struct FloatFormat {
    static constexpr int FRACTION_BITS = BITS - 1 - EXPONENT_BITS, ONE = 1 << FRACTION_BITS;
    static constexpr int BIAS = (1 << (EXPONENT_BITS - 1)) - 1, SIGN = 1 << (BITS - 1);

    // Rounding up may carry into the exponent, as far as the bits `most`.
    static int encode(double x, int most) {
        int exponent = x == 0 || !std::isfinite(x) ? 1 - BIAS : std::ilogb(x);
        if (exponent < 1 - BIAS) exponent = 1 - BIAS;  // a subnormal number
        double size = std::nearbyint(std::ldexp(std::fabs(x), FRACTION_BITS - exponent));
        size = std::fmin(size + double(exponent + BIAS - 1) * ONE, most);
        return std::isnan(x) ? SIGN - 1 : int(size) | (std::signbit(x) ? SIGN : 0);
    }
    // `largest` is the bits of the largest finite number.
    static float decode(int bits, int largest) {
        int size = bits & (SIGN - 1), exponent = size / ONE ? size / ONE : 1;
        float x = std::ldexp(float(size - (exponent - 1) * ONE), exponent - BIAS - FRACTION_BITS);
        if (size > largest) x = size % ONE ? NAN : INFINITY;
        return bits & SIGN ? -x : x;
    }
};

template <int EXPONENT_BITS>
struct alignas(2) SmallFloat {
    using Format = FloatFormat<16, EXPONENT_BITS>;
    static constexpr int INFINITE = Format::SIGN - Format::ONE;
    unsigned short bits;

    void store(double x) { bits = Format::encode(x, INFINITE); }
    operator float() const { return Format::decode(bits, INFINITE - 1); }
};
}  // namespace __lab

#define LAB_SMALL_FLOAT(Type, name, EXPONENT_BITS)                                     \
    struct Type : __lab::SmallFloat<EXPONENT_BITS> {                                   \
        Type() = default;                                                              \
        template <class T, class = std::enable_if_t<std::is_arithmetic<T>::value>>     \
        Type(T x) { store(double(x)); }                                                \
        Type& operator+=(Type x) { return *this = float(*this) + float(x); }           \
        Type& operator-=(Type x) { return *this = float(*this) - float(x); }           \
        Type& operator*=(Type x) { return *this = float(*this) * float(x); }           \
        Type& operator/=(Type x) { return *this = float(*this) / float(x); }           \
        friend Type operator+(Type a, Type b) { return a += b; }                       \
        friend Type operator-(Type a, Type b) { return a -= b; }                       \
        friend Type operator*(Type a, Type b) { return a *= b; }                       \
        friend Type operator/(Type a, Type b) { return a /= b; }                       \
    };                                                                                 \
    struct alignas(4) Type##2 { Type x, y; };                                          \
    inline Type __float2##name(float x) { return x; }                                  \
    inline Type __float2##name##_rn(float x) { return x; }                             \
    inline Type __double2##name(double x) { return x; }                                \
    inline Type __int2##name##_rn(int x) { return x; }                                 \
    inline float __##name##2float(Type x) { return x; }                                \
    inline Type##2 make_##name##2(Type x, Type y) { return {x, y}; }                   \
    inline Type##2 __halves2##name##2(Type x, Type y) { return {x, y}; }               \
    inline Type##2 __float2##name##2_rn(float x) { return {x, x}; }                    \
    inline Type##2 __floats2##name##2_rn(float x, float y) { return {x, y}; }          \
    inline float2 __##name##22float2(Type##2 v) { return {v.x, v.y}; }                 \
    inline float __low2float(Type##2 v) { return v.x; }                                \
    inline float __high2float(Type##2 v) { return v.y; }
