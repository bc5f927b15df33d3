import ast

import pytest

import matmul_lab as lab
from matmul_lab.compiler import fingerprints
from matmul_lab.launch.kernel import fingerprint_of


def key(code):
    return fingerprints.of_python(ast.parse(code))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("2*n/(t*1e9)", "2*n/t*1e9"),
        ("print('a b')", "print('ab')"),
        ("print('(a)')", "print('a')"),
        ("print('a')", "print(a)"),
        ("f()", "f"),
        ("x = 1", "x = 1.0"),
        ("x = 0", "x = None"),
        ("x = ''", "x = b''"),
        ("x[a:]", "x[:a]"),
        ("f'{t: 8}'", "f'{t:8}'"),
        ("for i in x:\n a\n b", "for i in x:\n a\nb"),
    ],
)
def test_different_cells_have_different_keys(one, other):
    assert key(one) != key(other)


def test_comments_spacing_and_quotes_do_not_count():
    assert key("if a:\n  f('x', (1))") == key('\nif a :  # why\r\n\tf(u"x",\n 1,)\n\n')


def test_a_key_is_the_same_in_every_python():
    """These are the constructs whose trees changed between 3.11 and 3.14."""
    code = """
class C:
    def f(self, *, a, b=None):
        return f"{a=} {b!r:>{a}} é\\U0001fae8{a:{b}.{b}f}" "{" f'{ {**a, 1: 2} }{a:}'
"""
    assert key(code) == "7637562a18835ff3"


PROGRAM = """
#include <cstdio>
#define STEP 2
constexpr int WIDTH = 4;
#define ON_DEVICE __device__
ON_DEVICE float twice(float x) { return 2 * x; }
__global__ void scale(float* x) {
#if __CUDA_ARCH__ >= 900
    x[1] = 0;
#endif
    x[0] = twice(x[0]) * WIDTH + STEP;
}
int main() { printf("done"); }
"""


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("x[0] = ", "x[ 0 ] /* the first */\n =", True),
        ('"done"', '"over"', True),
        ("<cstdio>", "<stdio.h>", True),
        ("STEP 2", "STEP 3", False),
        ("WIDTH = 4", "WIDTH = 5", False),
        ("2 * x", "3 * x", False),
        ("x[1] = 0", "x[1] = 1", False),
    ],
)
def test_a_kernels_fingerprint_covers_its_device_code_and_no_more(old, new, is_same):
    kernels = (lab.compile(text)["scale"] for text in (PROGRAM, PROGRAM.replace(old, new)))
    before, after = map(fingerprint_of, kernels)
    assert (before == after) == is_same


@pytest.mark.parametrize(
    ("name", "old", "new", "is_same"),
    [
        ("naive", "__global__ void naive", "__global__\nvoid /* mine */ mine", True),
        ("tiled", "#define TILE 16", "#define TILE 8\n#define MINE", True),
        ("register_tiles", "register_tiles(", "mine(", True),
        ("naive", "+=", "-=", False),
    ],
)
def test_the_structure_of_a_kernel(name, old, new, is_same):
    source = lab.source(f"matmul/{name}")
    assert old in source
    before, after = map(fingerprints.of_cpp_structure, (source, source.replace(old, new)))
    assert (before == after) == is_same
