// How the elementary functions are worked out, in the argument's own type: the argument is brought
// into a small range, where a few terms of a Taylor series are enough. Floats are never widened to
// doubles, which a trace would count.
#pragma once

namespace __lab {

constexpr double PI = 3.141592653589793, LN_2 = 0.6931471805599453, LN_10 = 2.302585092994046;
constexpr double LOG2_E = 1.4426950408889634, ROOT_HALF = 0.7071067811865476;
constexpr double ROOT_PI = 1.772453850905516;

// A constant as the nearest T, and what that leaves over. `error` is that of the double.
template <class T> constexpr T rest(double value, double error) { return value - T(value) + error; }
template <class T> constexpr T LN_2_REST = rest<T>(LN_2, 2.3190468138462996e-17);
template <class T> constexpr T LN_10_REST = rest<T>(LN_10, -2.1707562233822494e-16);
template <class T> constexpr T ROOT_HALF_REST = rest<T>(ROOT_HALF, -4.833646656726457e-17);
template <class T> constexpr T PI_REST = rest<T>(PI, 1.2246467991473532e-16);
template <class T> constexpr T PI_LAST = sizeof(T) == 4 ? -3.4302490200117637e-15 : -2.9947698097183397e-33;
template <class T> constexpr int DIGITS = sizeof(T) == 4 ? 23 : 52;  // after the binary point
template <class T> constexpr int BIAS = sizeof(T) == 4 ? 127 : 1023;
template <class T> constexpr T ENDLESS = __builtin_inf();
template <class T> constexpr T UNDEFINED = __builtin_nan("");

constexpr double factorial(int n) { return n ? n * factorial(n - 1) : 1; }
constexpr double of_expm1(int k) { return 1 / factorial(k + 1); }
constexpr double of_sin(int k) { return 1 / factorial(2 * k + 1); }
constexpr double of_cos(int k) { return 1 / factorial(2 * k); }
constexpr double of_atanh(int k) { return 1.0 / (2 * k + 1); }

// The sum of coefficient(k) * x^k, by Horner's rule, with as many terms as the type needs.
template <double (*coefficient)(int), int FOR_FLOAT, int FOR_DOUBLE, int K = 0, class T>
__LAB T series(T x) {
    constexpr T first = coefficient(K);
    if constexpr (K + 1 == (sizeof(T) == 4 ? FOR_FLOAT : FOR_DOUBLE)) return first;
    else return fma(series<coefficient, FOR_FLOAT, FOR_DOUBLE, K + 1>(x), x, first);
}

// ---- Twice the precision: a number as the sum of two, by Knuth's and Dekker's exact steps ----

template <class T> struct Wide { T high, low; };

// A product that the compiler cannot fuse with the next addition.
__LAB float rounded_product(float a, float b) { return __fmul_rn(a, b); }
__LAB double rounded_product(double a, double b) { return __dmul_rn(a, b); }

template <class T> __LAB Wide<T> operator+(Wide<T> a, Wide<T> b) {
    T sum = a.high + b.high, of_b = sum - a.high;
    return {sum, (a.high - (sum - of_b)) + (b.high - of_b) + (a.low + b.low)};
}
template <class T> __LAB Wide<T> operator*(Wide<T> a, Wide<T> b) {
    T product = rounded_product(a.high, b.high);
    return {product, fma(a.high, b.low, fma(a.low, b.high, fma(a.high, b.high, -product)))};
}

// ---- Exponents ----

template <class T> __LAB T two_to(int n) {
    if constexpr (sizeof(T) == 4) return __int_as_float((n + BIAS<T>) << DIGITS<T>);
    else return __longlong_as_double((long long)(n + BIAS<T>) << DIGITS<T>);
}
// In three steps, each of which is a normal number. The largest is last, so only that one rounds.
template <class T> __LAB T ldexp(T x, int n) {
    n = max(3 - 3 * BIAS<T>, min(n, 3 * BIAS<T> - 3));
    int last = max(1 - BIAS<T>, min(n, BIAS<T> - 1)), half = (n - last) / 2;
    return x * two_to<T>(half) * two_to<T>(n - last - half) * two_to<T>(last);
}
template <class T> __LAB T frexp(T x, int& n) {
    int lift = fabs(x) < 1 ? DIGITS<T> : 0;  // which makes a subnormal number normal
    T normal = fabs(x) * two_to<T>(lift);
    int field = sizeof(T) == 4 ? __float_as_int(normal) >> 23 : __double_as_longlong(normal) >> 52;
    n = x == 0 || !isfinite(x) ? 0 : field - BIAS<T> + 1 - lift;
    return ldexp(x, -n);
}

// e^(x + small), where `small` is what rounding took from x. A result that T can hold is exact.
constexpr double of_exp_tail(int k) { return 1 / factorial(k + 2); }
template <class T> __LAB T exp_by_series(T x, T small) {
    if (!(fabs(x) < 800)) return x < 0 ? 0 : x + ENDLESS<T>;
    T n = rint(x * T(LOG2_E));
    Wide<T> r = Wide<T>{fma(n, T(-LN_2), x), 0} + Wide<T>{fma(n, -LN_2_REST<T>, small), 0};
    T tail = fma(r.high * r.high, series<of_exp_tail, 7, 13>(r.high), fma(r.low, r.high, r.low));
    Wide<T> sum = Wide<T>{1, 0} + Wide<T>{r.high, tail};
    return ldexp(sum.high + sum.low, int(n));
}
template <class T> __LAB T exp_of_sum(T x, T small) {
    if constexpr (sizeof(T) == 4) {  // the GPU has an instruction for 2^t
        constexpr float high = LOG2_E, low = rest<float>(LOG2_E, 0);
        float t = __fmul_rn(x, high);
        if (t == 128) t = 0x1.fffffep6f;  // it may have been rounded up, into an overflow
        float lost = fma(x, low, fma(x, high, -t));
        float factor = fma(lost, float(LN_2), 1 + small);
        return __nvvm_ex2_approx_f(t) * fmin(fmax(factor, 0.5f), 2.0f);  // it is wild if x is huge
    } else {
        return exp_by_series(x, small);
    }
}
template <class T> __LAB T exp_of_product(T x, T high, T low) {
    T rounded = x * high;
    return exp_of_sum(rounded, fma(x, low, fma(x, high, -rounded)));
}
template <class T> __LAB T exp(T x) { return exp_of_sum(x, T(0)); }
template <class T> __LAB T exp10(T x) { return exp_of_product(x, T(LN_10), LN_10_REST<T>); }
template <class T> __LAB T exp2(T x) {
    if constexpr (sizeof(T) == 4) return __nvvm_ex2_approx_f(x);
    else return exp_of_product(x, LN_2, LN_2_REST<T>);
}
template <class T> __LAB T expm1(T x) {
    return fabs(x) < T(0.7) ? x * series<of_expm1, 9, 17>(x) : exp(x) - 1;
}

// ---- Logarithms and powers ----

// x is m * 2^n with m near 1, and ln m = 2 atanh((m - 1) / (m + 1)).
template <class T> __LAB T logarithm(T x, T of_two, T of_e) {
    int n;
    T m = frexp(x, n);
    if (m < T(ROOT_HALF)) m += m, --n;
    T s = (m - 1) / (m + 1), inside = fma(T(n), of_two, 2 * of_e * s * series<of_atanh, 5, 11>(s * s));
    return x == 0 ? -ENDLESS<T> : x < 0 ? UNDEFINED<T> : isfinite(x) ? inside : x;
}
template <class T> __LAB T log(T x) { return logarithm(x, T(LN_2), T(1)); }
template <class T> __LAB T log2(T x) { return logarithm(x, T(1), T(LOG2_E)); }
template <class T> __LAB T log10(T x) { return logarithm(x, T(LN_2 / LN_10), T(1 / LN_10)); }
template <class T> __LAB T log1p(T x) {  // the quotient undoes the rounding of 1 + x
    T sum = 1 + x;
    return sum == 1 || sum == ENDLESS<T> ? x : log(sum) * (x / (sum - 1));
}

// The same for a finite x above 0, in twice the precision, since a power multiplies its error by y.
constexpr double of_atanh_tail(int k) { return of_atanh(k + 2); }
template <class T> __LAB Wide<T> wide_log(T x) {
    int n;
    T m = frexp(x, n);
    if (m < T(ROOT_HALF)) m += m, --n;
    Wide<T> below = Wide<T>{m, 0} + Wide<T>{1, 0};
    T ratio = (m - 1) / below.high;
    Wide<T> s = {ratio, fma(-ratio, below.low, fma(-ratio, below.high, m - 1)) / below.high};
    Wide<T> square = s * s, third = {T(1) / 3, rest<T>(1.0 / 3, 1.850371707708594e-17)};
    Wide<T> tail = {rounded_product(square.high, series<of_atanh_tail, 5, 11>(square.high)), 0};
    Wide<T> half = s + s * square * (third + tail);
    return Wide<T>{T(n), 0} * Wide<T>{T(LN_2), LN_2_REST<T>} + Wide<T>{2 * half.high, 2 * half.low};
}
template <class T> __LAB T pow(T x, T y) {
    if (y == 2) return x * x;
    if (y == 0 || x == 1 || (x == -1 && isinf(y))) return 1;
    bool is_whole = y == trunc(y);
    if (isnan(x) || isnan(y) || (x < 0 && isfinite(x) && !is_whole)) return UNDEFINED<T>;
    T size = (fabs(x) > 1) == (y > 0) ? ENDLESS<T> : 0;
    if (x != 0 && isfinite(x)) {
        Wide<T> exponent = wide_log(fabs(x)) * Wide<T>{y, 0};
        size = exp_by_series(exponent.high, exponent.low);
    }
    return is_whole && y / 2 != trunc(y / 2) ? copysign(size, x) : size;
}
template <class T> __LAB T cbrt(T x) {  // a guess, and a step of Newton's method
    T root = copysign(exp2(log2(fabs(x)) / 3), x);
    return x == 0 || !isfinite(x) ? x : root - (root - x / (root * root)) / 3;
}
template <class T> __LAB T hypot(T x, T y) {
    T most = fmax(fabs(x), fabs(y)), ratio = fmin(fabs(x), fabs(y)) / most;
    if (isinf(most)) return most;
    return most == 0 || isnan(x + y) ? fabs(x + y) : most * sqrt(fma(ratio, ratio, T(1)));
}
template <class T> __LAB T fdim(T x, T y) { return x <= y ? 0 : x - y; }
template <class T> __LAB T fmod(T x, T y) {  // long division, in which each step is exact
    if (!isfinite(x) || isnan(y) || y == 0) return UNDEFINED<T>;
    T left = fabs(x), part = fabs(y);
    while (part + part <= left) part += part;
    for (; left >= fabs(y); part /= 2) left -= part <= left ? part : 0;
    return copysign(left, x);
}

// ---- Angles ----

// The sine of a small angle plus some right angles.
template <class T> __LAB T turned(T angle, T right_angles) {
    int quarter = right_angles - 4 * floor(right_angles / 4);
    T square = -angle * angle;
    T size = quarter % 2 ? series<of_cos, 6, 9>(square) : angle * series<of_sin, 5, 9>(square);
    return quarter & 2 ? -size : size;
}

// The bits of 2 / pi, 64 at a time. Word 0 is the whole part. They are chosen among constants,
// because a table in memory would add to a kernel's loads.
using Word = unsigned long long;
template <int COUNT, Word... WORDS> __LAB Word choose(int index) {
    Word chosen = 0;
    int i = 0;
    ((chosen = ++i <= COUNT && i == index ? WORDS : chosen), ...);
    return chosen;
}
template <class T> __LAB Word two_over_pi(int index) {
    return choose<sizeof(T) == 4 ? 5 : 20,
        0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
        0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484,
        0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f,
        0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d, 0x7527bac7ebe5f17b,
        0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab, 0xf0cfbc209af4361d>(index);
}

// Payne and Hanek's reduction: x as right angles and a small angle. x is a whole number times a
// power of two, so only 192 bits of 2 / pi matter. The earlier ones add whole turns.
template <class T> __LAB T reduce_huge(T x, T& right_angles) {
    int exponent;
    Word digits = fabs(frexp(x, exponent)) * two_to<T>(DIGITS<T> + 1);
    int start = exponent - DIGITS<T> + 61, shift = start % 64;
    Word high = 0, middle = 0, low = 0, word = 0;
#pragma unroll 1
    for (int i = 0; i < 4; ++i) {
        Word next = two_over_pi<T>(start / 64 + i);
        high = middle, middle = low, low = word << shift | next >> 1 >> (63 - shift), word = next;
    }
    Word carried = __umul64hi(digits, low), bottom = digits * middle + carried;
    Word top = digits * high + __umul64hi(digits, middle) + (bottom < carried);
    T fraction = fma(T(bottom << 2), T(0x1p-64), T((long long)(top << 2 | bottom >> 62)));
    T sign = copysign(T(1), x);
    right_angles = sign * int((top + (1ull << 61)) >> 62);
    return sign * fma(fraction, T(PI * 0x1p-65), fraction * T(PI_REST<T> * 0x1p-65));
}
template <class T> __LAB T sine(T x, int right_angles) {
    T n = rint(x * T(2 / PI)), half = -n / 2;  // Cody and Waite's reduction, with pi in three parts
    T angle = x == 0 ? x : fma(half, PI_LAST<T>, fma(half, PI_REST<T>, fma(half, T(PI), x)));
    if (fabs(x) > 65536 && isfinite(x)) angle = reduce_huge(x, n);
    return turned(angle, n + right_angles);
}
template <class T> __LAB T sine_of_half_turns(T x, int right_angles) {
    x -= 2 * rint(x / 2);
    T n = rint(2 * x);
    return turned((x - n / 2) * T(PI), n + right_angles);
}
template <class T> __LAB T sin(T x) { return sine(x, 0); }
template <class T> __LAB T cos(T x) { return sine(x, 1); }
template <class T> __LAB T tan(T x) { return sin(x) / cos(x); }
template <class T> __LAB T sinpi(T x) { return x == rint(x) ? 0 * x : sine_of_half_turns(x, 0); }
template <class T> __LAB T cospi(T x) { return sine_of_half_turns(x, 1) + 0; }  // never -0

template <class T> __LAB T atan(T x) {
    bool is_steep = fabs(x) > 1;
    T slope = is_steep ? 1 / fabs(x) : fabs(x);
    T doubled = 2 * slope / (1 + sqrt(fma(slope, slope, T(1))));  // twice that of half the angle
    T angle = doubled * series<of_atanh, 9, 20>(-doubled * doubled / 4);
    return copysign(is_steep ? T(PI / 2) - angle : angle, x);
}
template <class T> __LAB T atan2(T y, T x) {
    T angle = fabs(y) == fabs(x) ? (y == 0 ? 0 : T(PI / 4)) : atan(fabs(y / x));
    return copysign(signbit(x) ? T(PI) - angle : angle, y);
}
template <class T> __LAB T asin(T x) { return atan(x / sqrt((1 - x) * (1 + x))); }
template <class T> __LAB T acos(T x) { return 2 * atan(sqrt((1 - x) / (1 + x))); }

template <class T> __LAB T tanh(T x) {
    T grown = expm1(2 * fabs(x));
    return copysign(fabs(x) > 20 ? 1 : grown / (grown + 2), x);
}
template <class T> __LAB T cosh(T x) {  // from the root of e^x, which overflows later
    T root = exp(fabs(x) / 2);
    return root / 2 * root + T(0.5) / root / root;
}
template <class T> __LAB T sinh(T x) {
    return fabs(x) < 1 ? x * series<of_sin, 6, 10>(x * x) : cosh(x) * tanh(x);
}

// ---- The normal distribution ----

constexpr double of_erf(int k) { return 2 / ROOT_PI / factorial(k) / (2 * k + 1); }
template <class T> __LAB T erf_near_zero(T x) { return x * series<of_erf, 11, 19>(-x * x); }
template <class T> __LAB T erfc_far_out(T x) {  // by Laplace's continued fraction, for x >= 1
    T fraction = x;
    for (int k = sizeof(T) == 4 ? 48 : 200; k > 0; --k) fraction = x + T(k) / 2 / fraction;
    return exp_of_product(x, -x, T(0)) / (fraction * T(ROOT_PI));
}
template <class T> __LAB T erfc(T x) {
    if (fabs(x) < 1) return 1 - erf_near_zero(x);
    T tail = isinf(x) ? 0 : erfc_far_out(fabs(x));
    return x < 0 ? 2 - tail : tail;
}
template <class T> __LAB T erf(T x) {
    return fabs(x) < 1 ? erf_near_zero(x) : copysign(1 - erfc(fabs(x)), x);
}
template <class T> __LAB T normcdf(T x) {  // far out, erfc magnifies the rounding of its argument
    Wide<T> t = Wide<T>{-x, 0} * Wide<T>{T(ROOT_HALF), ROOT_HALF_REST<T>};
    T half = erfc(t.high) / 2;
    return t.high > 1 && half > 0 ? fma(-half, t.low * (2 * t.high + 1 / t.high), half) : half;
}

}  // namespace __lab
