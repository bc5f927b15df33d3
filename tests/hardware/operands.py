"""Operands for the kernels, as bits: corner values in every pairing, then random ones.

`RandomState` is used because NumPy promises never to change its numbers.
"""

import itertools

import ml_dtypes
import numpy as np

FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
TRIPLES, SINGLES = 512, 256


def bits(values, kind):
    with np.errstate(over="ignore"):
        floats = np.asarray(values, np.float64).astype(FLOATS[kind])
    return floats.view(f"u{floats.itemsize}").astype(np.uint64)


def random_bits(rng, shape, width=64):
    return rng.randint(0, 2**width, shape, np.uint64)


def random_floats(rng, shape, low, high):
    """Either sign, with exponents from `low` to `high`."""
    sizes = np.ldexp(rng.uniform(1, 2, shape), rng.randint(low, high + 1, shape))
    return sizes * rng.choice([-1, 1], shape)


def float_corners(kind):
    info = ml_dtypes.finfo(FLOATS[kind])
    least, tiny, eps = float(info.smallest_subnormal), float(info.tiny), float(info.eps)
    sizes = [0, 1, least, tiny, float(info.max), np.inf]
    others = [0.5, -3, 1 + eps, 1 - eps / 2, tiny - least]
    infinity, sign = int(bits(np.inf, kind)), 1 << info.bits - 1
    quiet = infinity | 1 << info.nmant - 1
    nans = np.array([quiet | 5, sign | quiet | 9, infinity | 3], np.uint64)
    return np.concatenate(
        [bits(sizes + [-size for size in map(float, sizes)] + others, kind), nans]
    )


def _paired(corners, rng, rest):
    a, b = np.array(list(itertools.product(corners, corners))).T
    return np.hstack([[a, b, rng.choice(corners, len(a))], rest])[:, :TRIPLES]


def float_triples(kind):
    """The random ones are ordinary, then cancel, then underflow, then overflow."""
    rng, info = np.random.RandomState(1), ml_dtypes.finfo(FLOATS[kind])
    ordinary, cancelling, small, large = random_floats(rng, (4, 3, 28), -3, 3)
    cancelling[2] = -cancelling[0] * cancelling[1]
    low, high = info.minexp - 2, info.maxexp - 4
    small = np.ldexp(small, [[low // 2], [low - low // 2], [low]])
    large = np.ldexp(large, [[high], [3], [high]])
    rest = bits(np.hstack([ordinary, cancelling, small, large]), kind)
    return _paired(float_corners(kind), rng, rest)


def float_singles(kind):
    """Values at the edges of every other type, and halfway between its numbers."""
    rng = np.random.RandomState(2)
    edges = [2.0**n + step for n in (7, 8, 15, 16, 31, 32, 63, 64) for step in (-1, -0.5, 0)]
    ties = [1 + odd * 2.0**-n for n in (8, 11, 24) for odd in (1, 3)]
    small = [2.0**n * m for n in (-14, -25, -126, -134, -150) for m in (1 - 2**-12, 1, 1.5, 3)]
    sizes = np.array([*edges, *ties, *small, 0.3, 1.5, 2.5, 65504, 65519, 65520, 3.4e38, 1e39])
    spread = [random_floats(rng, 40, *span) for span in ((-3, 5), (-26, 16), (-140, 70))]
    a = np.hstack([float_corners(kind), bits(np.hstack([sizes, -sizes, *spread]), kind)])
    return np.array([a, rng.permutation(a), rng.permutation(a)])


def function_arguments(kind):
    rng = np.random.RandomState(3)
    spread = [random_floats(rng, 36, *span) for span in ((-4, -1), (0, 3), (-20, 40))]
    a = np.hstack([float_corners(kind), bits(np.hstack(spread), kind)])
    return np.array([a, rng.permutation(a), rng.permutation(a)])


def packed(operands):
    """Two 16-bit operands in each word."""
    return operands | np.roll(operands, 77, axis=1) << 16


def integer_triples(width):
    rng, top = np.random.RandomState(4), 1 << width - 1
    corners = [0, 1, 2, -1, -2, 7, top, top - 1, top + 1, 1 << width // 2, 0x800000, 0xFFFFFF]
    corners += [0x7F80FF01, 0x80007FFF, 0x8080807F, 0x7FFF8000]
    corners = np.array([value % 2**width for value in corners], np.uint64)
    return _paired(corners, rng, random_bits(rng, (3, 64), width))


def integer_singles(width):
    rng = np.random.RandomState(5)
    powers = (0, 7, 8, 11, 15, 16, 24, 25, 31, 32, 53, 54, 62, 63)
    edges = [sign * (2**n + step) for n in powers for step in (-1, 0, 1, 3) for sign in (1, -1)]
    edges += [2**n + 2 ** (n - kept) + 1 for n in (30, 62) for kept in (8, 11, 24)] + [65519, 65520]
    edges = np.array([value % 2**width for value in edges], np.uint64)
    rest = random_bits(rng, 72, width) >> rng.randint(0, width // 2, 72).astype(np.uint64)
    a = np.hstack([edges, rest])
    return np.array([a, rng.permutation(a), rng.permutation(a)])


def bit_fields(width):
    """A pattern, and two counts of bits that reach past every width."""
    rng = np.random.RandomState(6)
    counts = [0, 1, 5, 15, 16, 17, 31, 32, 33, 63, 64, 65, 255, 256, 261, 2**32 - 3]
    b, c = np.array(list(itertools.product(counts, counts)), np.uint64).T
    return np.array([rng.choice(random_bits(rng, 12, width), len(b)), b, c])
