"""A product as the choice of a kernel sees it: its sizes, and how its arrays lie in memory."""

from typing import NamedTuple

from ..runtime.memory import DType

WIDEST_LOAD, LINE = 16, 128  # bytes


class Layout(NamedTuple):
    """How A or B is stored."""

    is_transposed: bool = False
    is_stacked: bool = False  # if not, one matrix serves the whole stack
    starts_aligned: bool = True


class Product(NamedTuple):
    """`stack` products of M x K and K x N matrices."""

    M: int
    N: int
    K: int
    dtype: DType
    a: Layout = Layout()
    b: Layout = Layout()
    c_starts_aligned: bool = True
    stack: int = 1

    @property
    def stored(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The rows and columns of A and of B, as stored. A stack is one tall matrix."""
        M, N, K, _, a, b, _, stack = self
        rows_a, cols_a = (K, M) if a.is_transposed else (M, K)
        rows_b, cols_b = (N, K) if b.is_transposed else (K, N)
        of_a, of_b = stack if a.is_stacked else 1, stack if b.is_stacked else 1
        return (of_a * rows_a, cols_a), (of_b * rows_b, cols_b)

    @property
    def run(self) -> int:
        """The elements of a wide load. Doubles go four at a time, like floats, in two loads."""
        return max(4, WIDEST_LOAD // self.dtype.itemsize)

    def is_wide(self, run: int) -> tuple[bool, bool, bool]:
        """For A, B and C, whether every row starts on 16 bytes and is made of whole runs."""
        (_, of_a), (_, of_b) = self.stored
        return (
            self.a.starts_aligned and of_a % run == 0,
            self.b.starts_aligned and of_b % run == 0,
            self.c_starts_aligned and self.N % run == 0,
        )
