"""A mistake in a Numba kernel gets its line, its cause, and a cure that works."""

import linecache
import threading

import numpy as np
import pytest
from numba import cuda
from numba.cuda.compiler import global_compiler_lock

import matmul_lab as lab
from matmul_lab.compiler.numba_cuda import is_from_plain_numba
from matmul_lab.compiler.numba_hooks import Hook, installed
from support import python

HEAD = """\
import math
import numpy as np
from numba import cuda, float32
TILE, SIZE, LIST, PAIR, RAGGED = 4, 5, [1, 2], (1, 2), ((1, 2), 3)
def plain(v): return v
marked = cuda.jit(device=True)(plain)
"""
IN_KERNEL = """\
def kernel(x, A, n):
    i = cuda.grid(1)
    {}
    x[i] = 0
"""
IN_DEVICE_FUNCTION = """\
@cuda.jit(device=True)
def inner(x, A, n, i):
    {}
    x[i] = 0
@cuda.jit(device=True)
def middle(x, A, n):
    inner(x, A, n, cuda.grid(1))
def kernel(x, A, n):
    middle(x, A, n)
"""
LINE = HEAD.count("\n") + 3

# The mistake, some words of the message, and the line once the cure has been applied.
MISTAKES = [
    ("x[0] += x[i / 2]", "divide with `//`", "x[0] += x[i // 2]"),
    ("x[i, i] = 1", "1-dimensional, and is given 2", "A[i, i] = 1"),
    ("x[0] = n[0]", "of a number (int64)", "x[0] = n"),
    ("x[0] = A[i]", "a row of one", "x[0] = A[i, 0]"),
    ("x[0] += A[i]", "a row of one", "x[0] += A[i, 0]"),
    ("b = cuda.shared.array(n, float32)", "constant", "b = cuda.shared.array(SIZE, float32)"),
    ("cuda.local.array(TILE + 1, float32)", "constant", "cuda.local.array(SIZE, float32)"),
    ("cuda.shared.array((2, 4))", "type of its elements", "cuda.shared.array((2, 4), float32)"),
    ("b = np.zeros(4)", "cannot allocate", "b = cuda.local.array(4, float32)"),
    ("x[0] = LIST[i]", "no lists", "x[0] = PAIR[i] + RAGGED[1]"),
    ("x[0] = plain(1)", "device=True", "x[0] = marked(1)"),
    ("x[0] = marked()", "missing a required argument", "x[0] = marked(1)"),
    ("x[0] = tile", "`tile` has no value", "x[0] = TILE"),
    ("x[0] = cuda.threadidx.x", "no `threadidx`", "x[0] = cuda.threadIdx.x"),
    ("x[0] = cuda.threadIdx + 1", "Add `.x`", "x[0] = cuda.threadIdx.x + 1"),
    ("x[0] = x.shape[1]", "no such entry", "x[0] = x.shape[0]"),
    ("a, b = cuda.grid(1)", "numbers of values", "a, b = cuda.grid(2)"),
    ("cuda.atomic.add(x[0], 1)", "(array, index, value)", "cuda.atomic.add(x, 0, 1)"),
    ("cuda.atomic.add(x, (0, 0), 1)", "one index for each axis", "cuda.atomic.add(A, (0, 0), 1)"),
    ('print(f"{x[0]:.2f}")', "no f-strings", 'print("x", x[0])'),
    ('assert i < 3, f"{i}"', "no f-strings", 'assert i < 3, "too far"'),
    ("raise ValueError(i)", "must be a constant", 'if i: raise ValueError("i")'),
    ("import math", "cannot import", "x[0] = math.sqrt(2.0)"),
    ("x.size = 3", "Numba cannot compile this", "size = 3"),
]  # fmt: skip
OF_A_KERNEL_ALONE = [
    ("if i: return 1", "cannot return a value", "if i: return"),
    ("yield 1", "cannot return a value", "x[0] = 1"),
    ("with open('f'): pass", "cannot use `with`", "pass"),
]


def launch(template, line):
    """Run a cell, as IPython would: its text is known only to `linecache`."""
    text, file = HEAD + template.format(line), f"<cell {hash((template, line))}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    exec(compile(text, file, "exec"), scope := {"__name__": "cell"})
    kernel = lab.from_numba(cuda.jit(scope["kernel"]))
    kernel[1, 1](np.ones(4, "f4"), np.ones((4, 4), "f4"), 2)


def message_for(template, mistake):
    with pytest.raises(lab.CompileError) as caught:
        launch(template, mistake)
    message = str(caught.value)
    assert message.startswith(f"line {LINE}: ") and f"{LINE} | {mistake}\n" in message
    return message


@pytest.mark.parametrize(("mistake", "words", "cured"), MISTAKES + OF_A_KERNEL_ALONE)
def test_in_a_kernel(mistake, words, cured, simulator):
    assert words in message_for(IN_KERNEL, mistake)
    launch(IN_KERNEL, cured)


@pytest.mark.parametrize(("mistake", "words"), [case[:2] for case in MISTAKES])
def test_in_a_device_function(mistake, words, simulator):
    message = message_for(IN_DEVICE_FUNCTION, mistake)
    assert words in message and "device function `inner`" in message


def test_a_launch_by_numba_itself_is_recognised():
    code = """
import matmul_lab as lab
from matmul_lab.compiler.numba_cuda import is_from_plain_numba
from numba import cuda

def fill(x):
    x[0] = 1

for work in (lambda x: cuda.jit(fill)[1, 1](x), cuda.device_array):
    try:
        work(object())
    except Exception as error:
        print(is_from_plain_numba(error))
"""
    assert python(code).stdout == "True\nTrue\n"


@pytest.mark.parametrize("mistake", ["x[i / 2] = 1", "x[9] = 1"])
def test_an_error_of_our_own_launch_is_not_taken_for_one(mistake, simulator):
    with pytest.raises((lab.CompileError, lab.KernelFault)) as caught:
        launch(IN_KERNEL, mistake)
    assert not is_from_plain_numba(caught.value)


def test_hooks_hold_off_other_compilations_and_are_always_removed():
    class Owner:
        def method(self):
            return "plain"

    def compile_elsewhere():
        with global_compiler_lock:
            seen.append(Owner().method())

    seen, other = [], threading.Thread(target=compile_elsewhere)
    hook = Hook(Owner, "method", lambda plain, self: plain(self).upper())
    with pytest.raises(KeyboardInterrupt), installed([hook]):
        other.start()
        other.join(0.05)
        seen.append(Owner().method())
        raise KeyboardInterrupt
    other.join()
    assert seen == ["PLAIN", "plain"]
