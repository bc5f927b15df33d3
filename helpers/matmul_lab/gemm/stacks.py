"""Do a product, or a stack of them, in as few launches as its broadcasting allows."""

import math

from ..runtime.memory import HOST, Buffer, Shape
from . import choice, plans
from .forms import WIDEST_LOAD, Layout, Product
from .speeds import Target

LONGEST_SIDE = 2**31 - 2**16  # the kernels count rows and columns in ints, a tile past the edge
_DEEPEST_GRID = 65535
_ISSUE_NS = 20_000  # Python's time to launch one product

Stored = tuple[Buffer, bool]  # and whether it is transposed


def _starts_aligned(buffer: Buffer) -> bool:
    """A kernel sees a copy of a host array, which is aligned."""
    return buffer.address % WIDEST_LOAD == 0 or buffer.allocation.owner is HOST


def multiply(
    a: Stored, b: Stored, out: Buffer, sizes: tuple[int, int, int], target: Target
) -> None:
    """One plan's launches. The buffers have two axes, or three for a stack."""
    plans.plan(_product(a, b, out, sizes), target)(a[0], b[0], out)


def _product(a: Stored, b: Stored, out: Buffer, sizes: tuple[int, int, int]) -> Product:
    return Product(
        *sizes,
        out.dtype,
        Layout(a[1], len(a[0].shape) > 2, _starts_aligned(a[0])),
        Layout(b[1], len(b[0].shape) > 2, _starts_aligned(b[0])),
        _starts_aligned(out),
        out.shape[0] if len(out.shape) > 2 else 1,
    )


def _runs(stack: Shape, of_a: Shape, of_b: Shape) -> tuple[int, tuple[bool, bool]]:
    """How many products in a row one launch can take, and which inputs change along them."""
    count, changes = 1, (False, False)
    for length, in_a, in_b in reversed(list(zip(stack, of_a, of_b, strict=True))):
        if length > 1:
            if count > 1 and changes != (in_a > 1, in_b > 1):
                break
            count, changes = count * length, (in_a > 1, in_b > 1)
    return count, changes


def _matrices(buffer: Buffer, first: int, count: int) -> Buffer:
    """Some of a stack's matrices. A single one has only two axes."""
    rows, cols = buffer.shape[-2:]
    shape = (count, rows, cols) if count > 1 else (rows, cols)
    return buffer if shape == buffer.shape else buffer.part(first * rows * cols, shape)


def _number(place: int, stack: Shape, own: Shape) -> int:
    """Which of its own matrices an input has at a place in the stack."""
    number, step = 0, 1
    for length, own_length in zip(reversed(stack), reversed(own), strict=True):
        place, index = divmod(place, length)
        number, step = number + step * (index % own_length), step * own_length
    return number


def multiply_stack(
    a: Stored, b: Stored, out: Buffer, sizes: tuple[int, int, int], target: Target
) -> None:
    """The same for any number of leading axes, which broadcast as NumPy's do."""
    (M, N, K), stack = sizes, out.shape[:-2]
    owns = [(1,) * (len(out.shape) - len(x.shape)) + x.shape[:-2] for x, _ in (a, b)]
    run, changes = _runs(stack, *owns)

    def some(place: int, count: int) -> tuple[Stored, Stored, Buffer]:
        x, y = (
            (_matrices(buffer, _number(place, stack, own), count if varies else 1), is_transposed)
            for (buffer, is_transposed), own, varies in zip((a, b), owns, changes, strict=True)
        )
        return x, y, _matrices(out, place, count)

    def nanoseconds(count: int) -> float:
        return choice.best(_product(*some(0, count), sizes), target).nanoseconds

    is_tall = changes == (True, False) and not a[1]  # then A's matrices are just more rows
    most = min(run, LONGEST_SIDE // M if is_tall else _DEEPEST_GRID)
    if not is_tall and most * max(nanoseconds(1), _ISSUE_NS) < nanoseconds(most):
        most = 1  # the best kernels for large matrices take only one
    for start in range(0, math.prod(stack), run):
        for place in range(start, start + run, most):
            x, y, z = some(place, count := min(most, start + run - place))
            if is_tall:
                tall = x[0].part(0, (count * M, K)), False
                multiply(tall, y, z.part(0, (count * M, N)), (count * M, N, K), target)
            else:
                multiply(x, y, z, sizes, target)
