import math
from fractions import Fraction

import numpy as np
import pytest

import expressions
from matmul_lab.compiler.program import Ptx
from matmul_lab.devices.ptx.instruction import ZERO, Instruction, Register
from matmul_lab.devices.simulator import loader
from matmul_lab.devices.simulator.isa import arithmetic
from matmul_lab.devices.simulator.isa.arithmetic import rounding
from support import kernel, traced


def evaluate(c_type, expression):
    inputs = expressions.inputs(c_type)
    out = np.zeros_like(inputs[0])
    t = traced(expressions.launch(c_type, expression), *inputs, out)
    assert not t.faults and not t.caveats
    return inputs, out


@pytest.mark.parametrize(("c_type", "expression"), expressions.cases(expressions.EXACT))
def test_exact_instructions(c_type, expression):
    inputs, out = evaluate(c_type, expression)
    expected = expressions.EXACT[c_type][expression](*inputs)
    np.testing.assert_array_equal(out, expected.astype(out.dtype))


@pytest.mark.parametrize(("c_type", "expression"), expressions.cases(expressions.CLOSE))
def test_maths_functions(c_type, expression):
    inputs, out = evaluate(c_type, expression)
    expected = expressions.CLOSE[c_type][expression](*inputs.astype(np.float64))
    np.testing.assert_allclose(out, expected, rtol=8 * np.finfo(out.dtype).eps)


def test_fma_rounds_once_where_float64_would_land_on_a_tie():
    a, b, c = (np.array([[x]], np.float32) for x in (1 + 2**-23, 2**-24 - 2**-47, 1 + 2**-23))
    twice = (a.astype(np.float64) * b + c).astype(np.float32)
    assert rounding.fma(a, b, c) == c != twice


def test_float64_fma_is_exact_when_the_terms_cancel():
    a, b = np.random.default_rng(0).standard_normal((2, 1, 200))
    exact = [Fraction(x) * Fraction(y) - Fraction(x * y) for x, y in zip(a[0], b[0], strict=True)]
    assert rounding.fma64(a, b, -(a * b))[0].tolist() == [float(value) for value in exact]


@pytest.mark.parametrize(
    "name",
    [
        "add.s16x2", "add.sat.u32", "min.relu.s32", "max.xorsign.abs.f32", "mul.s32", "sin.f32",
        "cvt.rs.f16x2.f32", "cvt.rn.satfinite.e4m3x2.f32", "fma.rn.oob.f16", "setp.lo.f32",
        "shf.l.b32", "prmt.b32.new", "mov.new.b32", "vadd4.u32.u32.u32.max", "dp2a.s32.s32",
        "vadd.u32.u32.u32.sat",
    ],
)  # fmt: skip
def test_an_unknown_modifier_is_refused(name):
    op, *mods = name.split(".")
    with pytest.raises(KeyError):
        arithmetic.meaning(Instruction(op, tuple(mods), (Register("d"),), (ZERO, ZERO)))


@pytest.mark.parametrize("mode", ["rn", "rz", "rm", "rp"])
@np.errstate(all="ignore")
def test_float64_fma_over_the_whole_range(mode):
    rng = np.random.default_rng(0)
    exponents = rng.choice([-1070, -1000, -530, -500, 0, 500, 511, 1000], (3, 1, 600))
    a, b, c = np.ldexp(rng.uniform(-4, 4, exponents.shape), exponents)
    c = np.where((rng.random(c.shape) < 0.4) & np.isfinite(a * b), -a * b, c)
    results = rounding.fma64(a, b, c, mode)
    for x, y, z, result in zip(a[0], b[0], c[0], results[0].tolist(), strict=True):
        exact = Fraction(x) * Fraction(y) + Fraction(z)
        below, above = math.nextafter(result, -math.inf), math.nextafter(result, math.inf)
        if mode == "rn":
            assert result == (float(exact) if abs(exact) < 2**1024 else np.sign(x * y) * math.inf)
        elif mode == "rm" or (mode == "rz" and exact > 0):
            assert result <= exact < above
        else:
            assert below < exact <= result


def test_what_the_optimiser_makes_of_sums_of_bytes():
    f = kernel("""__global__ void f(const unsigned char* rgb, int* grey) {
        int i = threadIdx.x;
        grey[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8; }""")
    rgb, grey = np.random.default_rng(0).integers(0, 256, (32, 3), np.uint8), np.zeros(32, np.int32)
    assert not traced(f[1, 32], rgb, grey).faults
    assert np.array_equal(grey, rgb @ np.array([77, 150, 29]) >> 8)


def test_a_dependent_launch_has_nothing_to_wait_for():
    text = ".entry f() { griddepcontrol.launch_dependents; griddepcontrol.wait; ret; }"
    executable = loader.load(Ptx(text, "f", "kernel.cu"))
    assert any(i.op == "griddepcontrol" for i in executable.instructions)
