"""Stand in for the standard headers, which nvcc takes from the host's compiler and NVRTC lacks.

Only the names that a source uses are supplied, since some of CUDA's versions of these headers
take a second to compile.
"""

import math
import re
from collections.abc import Callable, Iterator, Set

import numpy as np

_SIGNED = {8: "signed char", 16: "short", 32: "int", 64: "long long"}
_UNSIGNED = {8: "unsigned char", 16: "unsigned short", 32: "unsigned", 64: "unsigned long long"}
_TYPES = {
    f"{sign}int{style}{bits}_t": spelling
    for sign, table in (("", _SIGNED), ("u", _UNSIGNED))
    for style in ("", "_least", "_fast")
    for bits, spelling in table.items()
}
_TYPES |= {"intptr_t": _SIGNED[64], "intmax_t": _SIGNED[64], "ssize_t": "long"}
_TYPES |= {"uintptr_t": _UNSIGNED[64], "uintmax_t": _UNSIGNED[64], "ulong": "unsigned long"}
_TYPES |= {"uint": "unsigned", "ushort": "unsigned short", "u_char": "unsigned char"}
_TYPES |= {f"u_int{bits}_t": spelling for bits, spelling in _UNSIGNED.items()}
_TYPES |= {"float_t": "float", "double_t": "double"}
_TYPES |= {"cufftReal": "float", "cufftComplex": "float2", "cufftDoubleComplex": "double2"}
_TYPES |= {"CUtensorMap": "struct alignas(64) CUtensorMap_st { unsigned long long opaque[16]; }"}
_TYPES |= {"cuuint32_t": _UNSIGNED[32], "cuuint64_t": _UNSIGNED[64]}
# The driver's enumerations that a kernel's layout may depend on.
_ELEMENTS = "UINT8 UINT16 UINT32 INT32 UINT64 INT64 FLOAT16 FLOAT32 FLOAT64 BFLOAT16 FLOAT32_FTZ"
_ENUMERATIONS = {
    "CUtensorMapSwizzle": [f"CU_TENSOR_MAP_SWIZZLE_{s}" for s in ("NONE", "32B", "64B", "128B")],
    "CUtensorMapDataType": [
        f"CU_TENSOR_MAP_DATA_TYPE_{name}" for name in (*_ELEMENTS.split(), "TFLOAT32")
    ],
}


def _integer_limits() -> Iterator[tuple[str, str]]:
    ranges = [("SCHAR", "UCHAR", 8, ""), ("SHRT", "USHRT", 16, ""), ("INT", "UINT", 32, "")]
    ranges += [("LONG", "ULONG", 64, "l"), ("LLONG", "ULLONG", 64, "ll"), ("CHAR", "UCHAR", 8, "")]
    ranges += [(name, f"U{name}", 64, "ll") for name in ("INT64", "INTPTR", "INTMAX")]
    ranges += [(f"INT{bits}", f"UINT{bits}", bits, "") for bits in (8, 16, 32)]
    for signed, unsigned, bits, suffix in [*ranges, ("PTRDIFF", "SIZE", 64, "l")]:
        most, u = f"{2 ** (bits - 1) - 1}{suffix}", "u" if bits >= 32 else ""
        yield f"{signed}_MAX", most
        yield f"{signed}_MIN", f"(-{most} - 1)"
        yield f"{unsigned}_MAX", f"{2**bits - 1}{u}{suffix}"


def _float_limits() -> Iterator[tuple[str, str]]:
    for prefix, dtype, suffix in (("FLT", np.dtype("f4"), "f"), ("DBL", np.dtype("f8"), "")):
        info = np.finfo(dtype)
        reals = {"MAX": info.max, "MIN": info.tiny, "EPSILON": info.eps}
        for name, value in (reals | {"TRUE_MIN": info.smallest_subnormal}).items():
            yield f"{prefix}_{name}", f"{float(value)!r}{suffix}"
        counts = {"MANT_DIG": info.nmant + 1, "DIG": info.precision}
        counts |= {"MAX_EXP": info.maxexp, "MIN_EXP": info.minexp + 1}
        counts |= {"MAX_10_EXP": int(np.log10(info.max)), "MIN_10_EXP": int(np.log10(info.tiny))}
        yield from ((f"{prefix}_{name}", f"({count})") for name, count in counts.items())


_MATHEMATICS = {"E": math.e, "LOG2E": math.log2(math.e), "LOG10E": math.log10(math.e)}
_MATHEMATICS |= {"LN2": math.log(2), "LN10": math.log(10), "SQRT2": 2**0.5, "SQRT1_2": 0.5**0.5}
_MATHEMATICS |= {"PI": math.pi, "PI_2": math.pi / 2, "PI_4": math.pi / 4, "1_PI": 1 / math.pi}
_MATHEMATICS |= {"2_PI": 2 / math.pi, "2_SQRTPI": 2 / math.sqrt(math.pi)}
_VERSION = "(__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)"
_MACROS = {
    **dict(_integer_limits()),
    **dict(_float_limits()),
    **{f"M_{name}": repr(value) for name, value in _MATHEMATICS.items()},
    **dict.fromkeys(("INFINITY", "HUGE_VALF"), "__builtin_bit_cast(float, 0x7f800000)"),
    "HUGE_VAL": "__builtin_bit_cast(double, 0x7ff0000000000000)",
    "NAN": "__builtin_bit_cast(float, 0x7fffffff)",
    "MAXFLOAT": "3.402823466e+38f",
    "FLT_RADIX": "2",
    "CHAR_BIT": "8",
    "RAND_MAX": "2147483647",
    "EXIT_SUCCESS": "0",
    "EXIT_FAILURE": "1",
    **dict.fromkeys(("CUDA_VERSION", "CUDART_VERSION"), _VERSION),
    **dict.fromkeys(("__NVCC__", "__linux__", "__unix__"), "1"),
    "register": "",  # C++17 has dropped the keyword, and nvcc has not
}
_MACROS_WITH_ARGUMENTS = {
    "offsetof": "(T, member) ((size_t)&((T*)0)->member)",
    **{f"{sign}INT{bits}_C": "(n) n" for sign in ("", "U") for bits in (8, 16)},
    **{"INT32_C": "(n) n", "UINT32_C": "(n) n##u", "INT64_C": "(n) n##ll"},
    "UINT64_C": "(n) n##ull",
}

# What device code has outside any namespace, and the host's library has in `std` too.
_FROM_C = re.compile(
    r"(a?(sin|cos|tan)h?|atan2|exp(2|m1)?|log(2|10|1p|b)?|pow|sqrt|cbrt|hypot|erfc?|[lt]gamma|ceil"
    r"|floor|trunc|l{0,2}(round|rint)|nearbyint|f(abs|mod|min|max|ma|dim)|rem(ainder|quo)|copysign"
    r"|nextafter|ldexp|frexp|modf|scalbn|ilogb|nan)f?|l{0,2}abs|is(nan|inf|finite)|signbit"
    r"|printf|memcpy|memset|malloc|free|clock|(size|ptrdiff|clock)_t"
)
# The header of CUDA's own standard library, `cuda::std`, in which each name is.
_FROM_LIBRARY = {
    "limits": r"numeric_limits",
    "type_traits": r"(is|remove|add)_\w+|make_(un)?signed(_t)?|(integral|bool)_constant|void_t"
    r"|(enable_if|conditional|decay|common_type|underlying_type)(_t)?|(true|false)_type"
    r"|(conjunction|disjunction|negation|alignment_of|extent|rank)(_v)?",
    "utility": r"(make_)?(pair|(integer|index)_sequence)|declval|exchange",
    "tuple": r"(make_)?tuple|tie",
    "array": r"array",
    "complex": r"complex",
    "cstddef": r"byte|nullptr_t",
    "functional": r"plus|minus|multiplies|less|greater",
}
WANTED_BY_CUB = {"is_pointer"}  # which it takes from `std`, with no header, for odd sizes
_PICK = """template <class A, class B = A> constexpr auto NAME(A a, B b) { return TEST ? b : a; }
template <class T> constexpr T NAME(initializer_list<T> all) {
  T a = *all.begin(); for (T b : all) a = TEST ? b : a; return a; }"""
_ALGORITHMS = {
    "min": _PICK.replace("NAME", "min").replace("TEST", "b < a"),
    "max": _PICK.replace("NAME", "max").replace("TEST", "a < b"),
    "clamp": "template <class T> constexpr T clamp(T x, T low, T high) {"
    " return x < low ? low : high < x ? high : x; }",
    "swap": "template <class T> constexpr void swap(T& a, T& b) { T old = a; a = b; b = old; }",
}
# The headers that cuBLAS's, PyTorch's and the like bring with them.
_IMPLIED = {
    "cuda_fp16.h": r"(__)?half2?|__\w*half2?\w*",
    "cuda_bf16.h": r"\w*nv_bfloat162?|__\w*bfloat16\w*",
    "cuComplex.h": r"cu(Float|Double)?Complex",
}
_FOR_DEVICE = re.compile(
    r"cuda_(fp\d+|bf16|pipeline\w*|awbarrier\w*)\.h|mma\.h|math_constants\.h|cuComplex\.h"
    r"|curand_kernel\.h|cooperative_groups.*|(cuda|nv)/.*|cub/(block/|warp/|thread/|util_type).*"
)
_WELL_KNOWN = re.compile(
    r"\w+|(sys|bits)/.*|(std\w+|assert|ctype|errno|float|inttypes|limits|math|string|time|unistd)\.h"
)


def macros(words: Set[str]) -> str:
    """The definitions of the standard macros among these words."""
    bodies = {name: f" {text}" for name, text in _MACROS.items()} | _MACROS_WITH_ARGUMENTS
    wanted = (name for name in bodies if name in words)
    return "".join(f"#ifndef {name}\n#define {name}{bodies[name]}\n#endif\n" for name in wanted)


def types(words: Set[str]) -> str:
    """The definitions of the standard types among these words."""
    wanted = {name: text for name, text in _TYPES.items() if name in words}
    for name, values in _ENUMERATIONS.items():
        if not words.isdisjoint([name, *values]):
            wanted[name] = f"enum {name}_enum {{ {', '.join(values)} }}"
    return "".join(f"typedef {text} {name};\n" for name, text in wanted.items())


def _includes(table: dict[str, str], words: Set[str], folder: str = "") -> str:
    needed = (h for h, names in table.items() if any(re.fullmatch(names, word) for word in words))
    return "".join(f"#include <{folder}{header}>\n" for header in needed)


def namespace_std(qualified: Set[str], bare: Set[str]) -> str:
    """`std`, with the names that follow a `std::`, and those that may be meant with none."""
    includes = _includes(_FROM_LIBRARY, qualified | bare, "cuda/std/")
    members = ["using namespace ::cuda::std;"] if includes else []
    members += [f"using ::{n};" for n in sorted(qualified) if n in _TYPES or _FROM_C.fullmatch(n)]
    wanted = qualified | (bare - {"min", "max"})  # CUDA has those two outside `std`
    members += [text for name, text in _ALGORITHMS.items() if name in wanted]
    return "\n".join([f"{includes}namespace std {{", *members, "}\n"])


def promotion(name: str) -> str:
    """An overload by which a function of <math.h> takes any numbers as doubles, as in `sqrt(2)`."""
    if not _FROM_C.fullmatch(name) or name in ("abs", "labs", "llabs"):
        return ""
    return f"template <class... T> double {name}(T... x) {{ return {name}(double(x)...); }}\n"


def implied_headers(words: Set[str]) -> str:
    """Includes for the number types among these words."""
    return _includes(_IMPLIED, words)


def cub_headers(words: Set[str], exists: Callable[[str], bool]) -> str:
    """Includes for the parts of CUB that these words name. All of `cub.cuh` needs a host."""
    found = (re.fullmatch(r"(Block|Warp)((?:[A-Z][a-z]+)+)", word) for word in words)
    names = {
        f"cub/{part[1]}/{part[1]}{re.sub('(?=[A-Z])', '_', part[2])}.cuh".lower()
        for part in filter(None, found)
    }
    ordered = sorted(filter(exists, names)) or ["cub/block/block_reduce.cuh"]  # it has the basics
    return "".join(f"#include <{name}>\n" for name in ordered)


def is_for_device(header: str) -> bool:
    """Whether a header of this name is one of CUDA's that a run-time compiler can read."""
    return bool(_FOR_DEVICE.fullmatch(header))


def is_well_known(header: str) -> bool:
    """Whether a header of this name is the C or C++ library's."""
    return bool(_WELL_KNOWN.fullmatch(header))
