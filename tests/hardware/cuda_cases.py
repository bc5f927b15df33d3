"""CUDA's own functions. The simulator runs their code for sm_75, and a GPU its own."""

from . import operands as of
from .tables import ampere_expressions, atomics, expressions

MODE = "_[rn|rz|rd|ru]"
ORDER = "[eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu]"
INTEGER = "[short|ushort|int|uint|ll|ull]"
HALVES = {"half": "f16", "bfloat16": "bf16"}
TYPES = {"half": "half", "bfloat16": "nv_bfloat16"}
FUNCTIONS = "[sqrt|rsqrt|rcp|log|log2|log10|exp|exp2|exp10|sin|cos|tanh]"
UNARY = (
    "[exp|exp2|exp10|expm1|log|log2|log10|log1p|sin|cos|tan|sinpi|cospi|asin|acos|atan|sinh|cosh"
    "|tanh|asinh|acosh|atanh|cbrt|rcbrt|rsqrt|erf|erfc|erfinv|erfcinv|erfcx|normcdf|normcdfinv"
    "|tgamma|lgamma|j0]"
)


# fmt: off
def _scalars(name):
    kind, c_type = HALVES[name], TYPES[name]
    yield expressions(
        name, c_type, of.float_triples(kind),
        "__h[add|sub|mul][|_sat|_rn](a, b)", "__h[neg|abs](a)",
        "__h[min|max][|_nan](a, b)", f"__h{ORDER}(a, b)", "__his[nan|inf](a)", "a [+|*|<|==] b",
        "__shfl_xor_sync(~0u, a, 1)",
    )
    yield expressions(
        f"from_{name}", c_type, of.float_singles(kind),
        f"__{name}2{INTEGER}{MODE}(a)", f"__{name}2[char|uchar]_rz(a)", f"__{name}2float(a)",
        "h[ceil|floor|trunc|rint](a)",
    )
    yield expressions(
        f"{name}_from_float", "float", of.float_singles("f32"),
        f"__float2{name}[|_rz|_rd|_ru](a)", f"__floats2{name}2_rn(a, b)", f"__float2{name}2_rn(a)",
    )
    yield expressions(
        f"{name}_from_double", "double", of.float_singles("f64"), f"__double2{name}(a)"
    )
    yield expressions(
        f"{name}_from_integer", "u64", of.integer_singles(64), f"__{INTEGER}2{name}{MODE}(a)"
    )
    yield ampere_expressions(
        f"{name}_sm80", c_type, of.float_triples(kind),
        "__hfma[|_sat|_relu](a, b, c)", "__h[add|sub|mul|max|min_nan|max_nan|lt](a, b)",
        "__h[neg|abs](a)", "(T)((float)a * (float)b)",
    )
    yield atomics(f"atomic_{name}", c_type, of.float_triples(kind), "atomicAdd(p, b)")


def _pairs(name):
    operands, c_type = of.packed(of.float_triples(HALVES[name])), f"{TYPES[name]}2"
    yield expressions(
        f"{name}_pairs", c_type, operands,
        "__h[add|sub|mul]2[|_sat](a, b)", "__h[neg|abs|isnan]2(a)",
        "__h[min|max]2[|_nan](a, b)", f"__h{ORDER}2(a, b)", "__h[eq|ltu]2_mask(a, b)",
        "__hb[eq|ne|lt|geu]2(a, b)", "a [+|<|==] b", "__lowhigh2highlow(a)",
        f"__[lows|highs]2{name}2(a, b)", "__[low|high]2float(a)", "h2[ceil|floor|trunc|rint](a)",
    )
    yield ampere_expressions(
        f"{name}_pairs_sm80", c_type, operands,
        "__h[fma2|fma2_sat|fma2_relu|cmadd](a, b, c)", "__h[add|sub|mul|max|lt]2(a, b)",
        "(*(T*)(scratch + i) = a, atomicAdd((T*)(scratch + i), b), *(T*)(scratch + i))",
    )
    yield atomics(f"atomic_{name}_pairs", c_type, operands, "atomicAdd(p, b)")


def _functions(name):
    operands, c_type = of.float_singles(HALVES[name]), TYPES[name]
    yield expressions(f"{name}_functions", c_type, operands, f"h{FUNCTIONS}(a)", "__hdiv(a, b)")
    yield expressions(
        f"{name}_pair_functions", f"{c_type}2", of.packed(operands),
        f"h2{FUNCTIONS}(a)", "__h2div(a, b)",
    )


def _exact_maths(c_type, kind, f):
    return expressions(
        f"{c_type}_exact_maths", c_type, of.function_arguments(kind),
        f"[sqrt|rint|nearbyint|round|trunc|floor|ceil|logb|ilogb|llrint|llround|fabs]{f}(a)",
        f"[fmod|remainder|fdim|fmin|fmax|nextafter|copysign]{f}(a, b)",
        f"[ldexp|scalbn]{f}(a, i * 5 - 300)", "(bool)[isnan|isinf|isfinite|signbit](a)",
        f"frexp{f}(a, (int*)(scratch + i))", f"modf{f}(a, (T*)(scratch + i))",
        f"remquo{f}(a, b, (int*)(scratch + i))",
        "([int|unsigned|long long|u64|short|unsigned char])a",
    )


def _maths(c_type, kind, f, *more):
    return expressions(
        f"{c_type}_maths", c_type, of.function_arguments(kind),
        f"{UNARY}{f}(a)", f"[pow|atan2|hypot|rhypot]{f}(a, b)", f"[norm3d|rnorm3d]{f}(a, b, c)",
        *more,
    )


EXACT = [
    *(case for name in HALVES for case in (*_scalars(name), *_pairs(name), *_functions(name))),
    _exact_maths("float", "f32", "f"), _exact_maths("double", "f64", ""),
    expressions(
        "float_intrinsics", "float", of.float_triples("f32"),
        f"__f[add|sub|mul|div]{MODE}(a, b)", f"__fmaf{MODE}(a, b, c)", f"__f[rcp|sqrt]{MODE}(a)",
        "__frsqrt_rn(a)", "__saturatef(a)", "a [+|-|*|/] b", "-a", "(float)(a < b)",
    ),
    expressions(
        "simd", "unsigned", of.integer_triples(32),
        "__v[abs|absss|neg|negss][2|4](a)",
        "__v[add|addss|addus|sub|subss|subus|haddu][2|4](a, b)",
        "__v[absdiff|avg|max|min|sad][s|u][2|4](a, b)", "__v[cmp|set][eq|ne][2|4](a, b)",
        "__v[cmp|set][ge|gt|le|lt][s|u][2|4](a, b)",
    ),
    expressions(
        "integer_intrinsics", "unsigned", of.integer_triples(32),
        "__[dp4a|dp2a_lo|dp2a_hi][(a, b, c)|((int)a, (int)b, (int)c)]",
        "__[|u][hadd|rhadd|mul24|mulhi](a, b)", "__[sad|usad|byte_perm](a, b, c)",
        "__funnelshift_[l|lc|r|rc](a, b, c)", "__[brev|clz|ffs|popc](a)",
        "__[brev|clz|ffs|popc]ll((u64)a * b)", "__[|u]mul64hi((u64)a << 32 ^ b, (u64)c << 32 ^ a)",
        "__fns(a, b & 31, (int)c % 8)", "__vimax3_[s32|u16x2](a, b, c)",
        "__viaddmin_[s32|s16x2][|_relu](a, b, c)",
    ),
    atomics("atomic_float", "float", of.float_triples("f32"), "atomic[Add|Exch](p, b)"),
    atomics("atomic_double", "double", of.float_triples("f64"), "atomicAdd(p, b)"),
    atomics(
        "atomic_unsigned", "unsigned", of.integer_triples(32),
        "atomic[Sub|Min|Inc|Dec|Xor](p, b)", "atomicCAS(p, b, c)", "atomicMax((int*)p, (int)b)",
    ),
]
APPROXIMATE = [
    _maths("float", "f32", "f", "[j1|y0|y1|cyl_bessel_i0|cyl_bessel_i1]f(a)"),
    _maths("double", "f64", ""),
]
# fmt: on
