"""Kinds of float32 data, and whether `lab.matmul` may multiply each in float16 pieces."""

import numpy as np


def _with(array, value):
    array[5, 7] = value
    return array


def _without_lines(a, b):
    a[3], b[:, 4] = 0, 0
    return a, b


def _opposed(a, b, rng):
    scales = 2.0 ** rng.integers(-20, 21, len(b))
    return a * scales, b / scales[:, None]


def _scales(rng, *shape):
    return 2.0 ** rng.uniform(-40, 40, shape)


# Each makes A and B from two matrices of normal numbers.
SPLIT = {
    "normal": lambda a, b, rng: (a, b),
    "positive": lambda a, b, rng: (rng.random(a.shape), rng.random(b.shape)),
    "nearly one": lambda a, b, rng: (1 + a / 1000, 1 + b / 1000),
    "scaled lines": lambda a, b, rng: (a * _scales(rng, len(a), 1), b * _scales(rng, b.shape[1])),
    "tiny": lambda a, b, rng: (a * 1e-14, b * 1e-14),
    "huge": lambda a, b, rng: (a * 1e13, b * 1e13),
    "tiny by huge": lambda a, b, rng: (a * 1e-29, b * 1e37),
    "lines of zeros": lambda a, b, rng: _without_lines(a, b),
    "small whole numbers": lambda a, b, rng: (np.round(2 * a), np.round(2 * b)),
}
PLAIN = {
    "opposed scales": _opposed,
    "scattered scales": lambda a, b, rng: (a * _scales(rng, *a.shape), b),
    "underflowing": lambda a, b, rng: (a * 1e-21, b * 1e-21),
    "subnormal": lambda a, b, rng: (a * 1e-40, b * 1e30),
    "overflowing": lambda a, b, rng: (a * 3e18, b * 3e18),
    "an infinity": lambda a, b, rng: (_with(a, np.inf), b),
    "a NaN": lambda a, b, rng: (a, _with(b, np.nan)),
    "an outlier": lambda a, b, rng: (_with(a, 1e9), b),
    "mostly zeros": lambda a, b, rng: (a, b * (rng.random(b.shape) < 0.02)),
    "identity": lambda a, b, rng: (a, np.eye(*b.shape)),
    "large whole numbers": lambda a, b, rng: (np.round(1e5 * a), np.sign(b)),
}


def make(kind, M, N, K):
    rng = np.random.default_rng(1)
    made = (SPLIT | PLAIN)[kind](rng.normal(size=(M, K)), rng.normal(size=(K, N)), rng)
    return tuple(np.float32(each) for each in made)


def error(got, a, b):
    """The root mean square of each result's error, over the sum of its terms' magnitudes."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    return float((((got - a @ b) / (abs(a) @ abs(b) + 1e-300)) ** 2).mean() ** 0.5)
