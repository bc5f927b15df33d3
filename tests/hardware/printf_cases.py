"""What `printf` prints and returns."""

import contextlib
import io

import numpy as np

from .cases import Case
from .tables import forms

LONGEST = 400  # bytes of text
INFINITY, NAN = "__longlong_as_double(0x7ffLL << 52)", "__longlong_as_double(0xfffLL << 51)"
FLAGS = "[|+| |#|012|-12|+012|.0|#.0|.3|12.3|012.3]"


def _fields(pattern, *values):
    """One call for each field, which prints all these values."""
    return [f'"{"|".join([field] * len(values))}", {", ".join(values)}' for field in forms(pattern)]


def _case(name, calls):
    arms = "\n".join(f"    case {i}: *out = printf({call}); break;" for i, call in enumerate(calls))
    source = f"__global__ void say(int which, int* out) {{\n    switch (which) {{\n{arms}\n}}}}"

    def run(kernels):
        rows = []
        for which in range(len(calls)):
            out = np.zeros(1, np.int32)
            with contextlib.redirect_stdout(io.StringIO()) as text:
                kernels["say"][1, 1](which, out)
            rows.append(f"{out[0]}: {text.getvalue()}".encode())
        return np.array(rows, f"S{LONGEST}").view(np.uint8).reshape(len(calls), -1)

    return Case(name, source, tuple(calls), run)


# fmt: off
EXACT = [
    _case("printf_integers", [
        *_fields(f"%{FLAGS}[d|u|o|x]", "0", "8", "-70000"), *_fields("%[i|#X]", "255", "-1"),
        *_fields("%h[d|u|x]", "70000", "-1", "200"),
        *_fields("%[l|ll][d|u]", "1LL << 40", "-1LL"),
    ]),
    _case("printf_floats", [
        *_fields(f"%{FLAGS}[f|e|g|a]", "0.0", "-1.5", "1234567.891", "1e-5", "2.5", INFINITY, NAN),
        *_fields("%[E|G|A|lf|.20a|.1a]", "-0.0", "0.1f", "1.97", "5e-324", f"-{INFINITY}", NAN),
        '"%f", __longlong_as_double(-1LL)', '"%f", 1e300',
    ]),
    _case("printf_text", [
        *_fields("%[|8|-8|.2|8.2|08]s", '"abc"', '""'), *_fields("%[|4|-4]c", "'x'", "321"),
        *_fields("%[|20|-20]p", "(void*)0", "(void*)0xabc0"),
        '"plain"', '""', '"100%%"', '"%d%% of %s", 5, "x"', '"%c %f %d %lld", 65, 1.5, 2, 3LL',
        '"%d", 1, 2', '"%5s|", "\\xc3\\xa9"', '"%s", "%d"', '"two\\nlines %d\\n", 2',
    ]),
    _case("printf_null", [*_fields("%[|10|.3]s", "(char*)0"), "(char*)0"]),
    _case("printf_stars", ['"%*d|%d", 6, 42, 7', '"%*d|", -6, 42']),
    _case("printf_unusual", [
        '"%F|%d", 1.5, 7', '"%y|%d", 1, 2', '"%5%|%d", 1', '"end %"', '"%\'d", 1234567',
    ]),
]
# C has these, and CUDA does not.
UNPORTABLE = _case("printf_unportable", [
    *_fields("%[hhd|hhx]", "70000", "-1", "200"), *_fields("%[zu|td|jd]", "1LL << 40", "5LL"),
    '"%.*f|", 2, 3.14159', '"%*.*f|", 8, 1, 2.5', '"%.*f|", -1, 2.5',
])
# fmt: on
