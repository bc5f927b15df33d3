"""Ask the compiler for a kernel's parameter types, so that typedefs and templates need no parsing.

A probe placed after the kernel makes the compiler write one code per parameter into the PTX.
"""

import re
from collections.abc import Sequence

import numpy as np

from .program import Parameter

# A code is four bytes: kind, size, pointer, const. The kind is NumPy's ('i', 'u', 'f' or 'b'),
# 'T' for a tensor map, or '?' for anything else.
PRELUDE = """
struct __half;
namespace __lab {
struct Code { char kind, size, pointer, is_const; };
template <class T, class = void> struct Item { static constexpr char kind = '?', size = 1; };
#define __LAB_ITEM(T, KIND, SIZE) \\
  template <> struct Item<T> { static constexpr char kind = KIND, size = SIZE; };
#define __LAB_INTS(T) __LAB_ITEM(signed T, 'i', sizeof(T)) __LAB_ITEM(unsigned T, 'u', sizeof(T))
__LAB_INTS(char) __LAB_INTS(short) __LAB_INTS(int) __LAB_INTS(long) __LAB_INTS(long long)
__LAB_ITEM(char, 'i', 1) __LAB_ITEM(bool, 'b', 1) __LAB_ITEM(__half, 'f', 2)
__LAB_ITEM(float, 'f', 4) __LAB_ITEM(double, 'f', 8)
template <class T> struct Target : Item<T> {};
template <class T, size_t N> struct Target<T[N]> : Item<T> {};
#define __LAB_VECTORS(T) template <> struct Target<T##2> : Item<T> {}; \\
  template <> struct Target<T##3> : Item<T> {}; template <> struct Target<T##4> : Item<T> {};
__LAB_VECTORS(float) __LAB_VECTORS(int)
template <> struct Target<double2> : Item<double> {};
template <class T> struct Of {
  static constexpr bool is_map = sizeof(T) == 128 && alignof(T) >= 64;
  static constexpr Code code{is_map ? 'T' : Item<T>::kind, Item<T>::size, 0, 0}; };
template <class T> struct Of<T*> {
  static constexpr Code code{Target<T>::kind, Target<T>::size, 1, 0}; };
template <class T> struct Of<const T*> {
  static constexpr Code code{Target<T>::kind, Target<T>::size, 1, 1}; };
template <class T> struct Of<volatile T*> : Of<T*> {};
template <class T> struct Of<const volatile T*> : Of<const T*> {};
template <class T> struct Of<T* __restrict__> : Of<T*> {};
template <int N> struct Codes { Code each[N]; };
template <class... P> __device__ constexpr Codes<sizeof...(P) + 1> describe(void (*)(P...)) {
  return {{Of<P>::code..., {1, 1, 1, 1}}}; }
}
"""


def probe(number: int, kernel: str) -> str:
    """One line of C++ that records the parameter types of `kernel`."""
    return f" __device__ auto __lab_probe{number}_ = __lab::describe((decltype(&{kernel}))0);"


def read(ptx: str, number: int, names: Sequence[str]) -> tuple[Parameter, ...] | None:
    """The parameters that a probe recorded, or None if the preprocessor left its kernel out."""
    found = re.search(rf"__lab_probe{number}_\w*\[\d+\] = \{{([^}}]*)\}}", ptx)
    if not found:
        return None
    codes = np.array(found[1].split(","), dtype=int).reshape(-1, 4)[:-1]
    if len(names) != len(codes):  # a macro wrote the parameter list
        names = [f"argument {i + 1}" for i in range(len(codes))]
    return tuple(
        Parameter(
            name,
            None if chr(kind) in "?T" else np.dtype(f"{chr(kind)}{size}"),
            is_array=bool(pointer),
            is_const=bool(const),
            is_tensor_map=chr(kind) == "T",
        )
        for name, (kind, size, pointer, const) in zip(names, codes, strict=True)
    )
