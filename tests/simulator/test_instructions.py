from fractions import Fraction

import numpy as np
import pytest

import expressions
from matmul_lab.devices.simulator import rounding
from support import traced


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
    assert rounding.fma64(a, b, -(a * b))[0].tolist() == [float(each) for each in exact]
