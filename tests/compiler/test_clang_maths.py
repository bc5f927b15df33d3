"""The maths library that we supply for clang, over the whole range of each type."""

import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from matmul_lab.compiler import choice
from support import kernel, traced

COUNT = 512  # arguments of each kind


def each(function):
    return np.vectorize(function, otypes=[float])


@each
def sinpi(x, quarters=0):
    if not math.isfinite(x):
        return math.nan
    turns = Fraction(x) + Fraction(int(quarters), 2)
    size = (-1) ** (round(turns) % 2) * math.sin(math.pi * float(turns - round(turns)))
    return size or (0.0 if quarters else 0 * x)


@each
def normcdf(x):
    """With the first term of Taylor's series for what rounding takes from the argument."""
    near = -x * math.sqrt(0.5)
    lost = float(-Decimal(x) * Decimal("0.5").sqrt() - Decimal(near)) if abs(x) < 40 else 0
    return math.erfc(near) / 2 - (lost and lost * math.exp(-near * near) / math.sqrt(math.pi))


def shift(y):
    return np.nan_to_num(np.clip(y, -3000, 3000)).astype(np.int32)


# Each call, with its value in float64 and the error allowed, in units in the last place.
CALLS = {
    **{f"{name}(x)": (getattr(np, name), 0) for name in ("floor", "ceil", "trunc", "rint")},
    **{f"{name}(x)": (getattr(np, name), 4) for name in ("exp", "exp2", "expm1", "sqrt", "cbrt")},
    **{f"log{base}(x)": (getattr(np, f"log{base}"), 4) for base in ("", "2", "10", "1p")},
    **{f"{name}(x)": (getattr(np, name), 4) for name in ("sin", "cos", "tan")},
    **{f"{name}h(x)": (getattr(np, f"{name}h"), 4) for name in ("sin", "cos", "tan")},
    **{f"a{name}(x)": (getattr(np, f"arc{name}"), 4) for name in ("sin", "cos", "tan")},
    "rsqrt(x)": (lambda x: 1 / np.sqrt(x), 2),
    "exp10(x)": (lambda x: 10**x, 4),
    "sinpi(x)": (sinpi, 4),
    "cospi(x)": (lambda x: sinpi(x, 1), 4),
    "erf(x)": (each(math.erf), 4),
    "erfc(x)": (each(math.erfc), 8),
    "normcdf(x)": (normcdf, 8),
    "pow(x, y)": (np.power, 2),
    "atan2(x, y)": (np.arctan2, 4),
    "hypot(x, y)": (np.hypot, 4),
    "fmod(x, y)": (np.fmod, 0),
    "fdim(x, y)": (lambda x, y: np.where(x <= y, 0, x - y), 1),
    "ldexp(x, isnan(y) ? 0 : (int)fmax(fmin(y, 3000), -3000))": (
        lambda x, y: np.ldexp(x, shift(y)),
        0,
    ),
}


def arguments(dtype):
    """Special values in all pairs, any bits at all, and the places where a method changes."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    top, least = math.log(info.max), info.smallest_subnormal
    special = [0, 0.5, 1, 2, 3, 1e9, least, info.tiny, info.max, np.inf, np.nan]
    special = np.array([*special, *np.negative(special)], dtype)
    anything = np.frombuffer(rng.bytes(2 * COUNT * info.bits // 8), dtype).reshape(2, COUNT)
    bases = np.concatenate([rng.uniform(0.5, 2, COUNT // 2), abs(anything[0, : COUNT // 2])])
    edges = np.array([top, top + math.log(2), top / math.log(10), info.maxexp, 65536, 1], dtype)
    edges = (edges[:, None] * (1 + info.eps * np.arange(-4, 5, dtype=dtype))).ravel()
    right_angles = np.rint(2 ** rng.uniform(0, 24, COUNT)) * (np.pi / 2)
    pairs = [
        (special.repeat(len(special)), np.tile(special, len(special))),
        anything,
        (bases, rng.uniform(-top, top, COUNT) / np.log(bases)),
        (right_angles, rng.integers(-16, 17, COUNT)),
        (np.append(edges, -edges), np.append(edges, edges)),
        (info.tiny * rng.uniform(1, 64, COUNT), rng.integers(-30, 0, COUNT)),
        *(rng.uniform(-size, size, (2, COUNT)) for size in (1, 4, 40, 1.2 * top)),
    ]
    return np.concatenate(pairs, axis=1).astype(dtype)


def applied(calls, type_, x, y):
    stores = "".join(f"out[{n * len(x)} + i] = {call};\n" for n, call in enumerate(calls))
    source = f"""__global__ void f(const {type_}* xs, const {type_}* ys, {type_}* out) {{
        int i = blockIdx.x * 256 + threadIdx.x;
        if (i >= {len(x)}) return;
        {type_} x = xs[i], y = ys[i];
        {stores} }}"""
    out = np.zeros((len(calls), len(x)), x.dtype)
    kernel(source)[-(-len(x) // 256), 256](x, y, out)
    return out


@pytest.fixture(autouse=True)
def clang(monkeypatch, simulator):
    monkeypatch.setenv(choice.SETTING, "clang")


@pytest.mark.parametrize(
    ("type_", "dtype"),
    [("float", np.float32), pytest.param("double", np.float64, marks=pytest.mark.slow)],
)
@np.errstate(all="ignore")
def test_each_function_is_within_a_few_units_in_the_last_place(type_, dtype):
    (x, y), wrong = arguments(dtype), []
    for call, got in zip(CALLS, applied(CALLS, type_, x, y), strict=True):
        function, allowed = CALLS[call]
        right = function(*(a.astype(float) for a in (x, y)[: 1 + ("," in call)])).astype(dtype)
        unit = np.spacing(np.minimum(abs(right), np.finfo(dtype).max / 2))
        is_same = (got == right) | (np.isnan(got) & np.isnan(right))
        errors = np.where(is_same, 0, np.nan_to_num(abs(got - right) / unit, nan=np.inf))
        errors[(np.signbit(got) != np.signbit(right)) & ~np.isnan(right)] = np.inf
        if errors[worst := errors.argmax()] > allowed:
            wrong.append(f"{call} of {x[worst]}, {y[worst]} is {got[worst]}, not {right[worst]}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize(("type_", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_a_whole_power_is_exact_if_the_type_can_hold_it(type_, dtype):
    most = 2 ** (np.finfo(dtype).nmant + 1)
    cases = [(b, n, b**n) for b in range(-40, 41) for n in range(54) if abs(b**n) <= most]
    x, y, right = np.array(cases, dtype).T.copy()
    assert (applied(["pow(x, y)", "pow(x, (int)y)"], type_, x, y) == right).all()


def test_the_cosine_of_a_huge_double_that_is_almost_a_right_angle():
    """The C library's own can be several units out here, so pi comes from Machin's formula."""

    def arccot(n):
        return sum((-1) ** k * (2**1200 // n ** (2 * k + 1)) // (2 * k + 1) for k in range(300))

    angle, pi = 6381956970095103 * 2**797, Fraction(16 * arccot(5) - 4 * arccot(239), 2**1200)
    turns, x = angle / pi + Fraction(1, 2), np.array([float(angle)])
    right = float((-1) ** round(turns) * (turns - round(turns)) * pi)
    assert abs(applied(["cos(x)"], "double", x, x).item() - right) <= 2 * math.ulp(right) < 1e-33


def test_floats_need_neither_doubles_nor_tables():
    source = "__global__ void f(float* x) { *x = powf(sinf(*x), 1.5f); }"
    trace = traced(kernel(source)[1, 1], x := np.float32([1e9]))
    assert x[0] == pytest.approx(math.sin(1e9) ** 1.5, rel=1e-6)
    assert trace.counts.global_load_bytes == 4 and "float64" not in repr(trace)
