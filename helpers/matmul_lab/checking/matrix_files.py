"""Read a matrix from a file."""

import itertools
import os
import re
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from ..display.numerals import counted
from ..errors import InputError
from ..files import user_path
from ..runtime.memory import Array, DType

_LARGEST_TEXT = 256 << 20  # bytes
# Words are split off a piece at a time, since each takes many times the memory of its value.
_PIECE = re.compile(r".{1,65536}\S*", re.DOTALL)
_LINE, _WORD = re.compile(r"\S.*"), re.compile(r"\S+")


def _first_misfit(text: str, start: int, is_whole: bool) -> str:
    for found in _WORD.finditer(text, start):
        try:
            (int if is_whole else float)(word := found[0])
        except ValueError:
            number = text.count("\n", 0, found.start()) + 1
            advice = " Use spaces between values, and a point for decimals." * any(
                c in word for c in ",;"
            )
            wanted = "a whole number" if is_whole else "a number"
            return f"line {number} has {word[:40]!r}, which is not {wanted}.{advice}"
    return "it holds something other than numbers."


def values_in(text: str, start: int, dtype: DType) -> Array:
    """The numbers from `start` on. Integers are read as such, since a float may not hold them."""
    pieces, is_whole = [np.empty(0, dtype)], dtype.kind in "iu"
    for piece in _PIECE.finditer(text, start):
        try:
            pieces.append(np.array(piece[0].split(), dtype if is_whole else "f8").astype(dtype))
        except ValueError:
            raise ValueError(_first_misfit(text, piece.start(), is_whole)) from None
    return np.concatenate(pieces)


def _has_lines_of(count: int, text: str, start: int) -> bool:
    """Whether every line that is not blank has so many words."""
    lines = (_WORD.finditer(text, *line.span()) for line in _LINE.finditer(text, start))
    return all(sum(1 for _ in itertools.islice(words, count + 1)) == count for words in lines)


def _read_text(path: Path, dtype: DType) -> Array:
    # A pipe has no size to ask for, so the reading is limited too.
    with path.open(encoding="utf-8-sig") as file:
        is_large = path.stat().st_size > _LARGEST_TEXT
        parts = itertools.islice(iter(lambda: file.read(1 << 20), ""), (_LARGEST_TEXT >> 20) + 1)
        text = "" if is_large else "".join(parts)
    if is_large or len(text) > _LARGEST_TEXT:
        raise ValueError(f"it is larger than {_LARGEST_TEXT >> 20} MB. Save it as .npy instead.")
    first = _LINE.search(text)
    header, start = (first[0].split(maxsplit=2), first.end()) if first else ([], 0)
    if len(header) != 2 or not all(word.isdecimal() for word in header):
        found = " ".join(header)[:40]
        raise ValueError(f"its first line must be two whole numbers, `rows cols`, not {found!r}.")
    shape = int(header[0]), int(header[1])
    values = values_in(text, start, dtype)
    if values.size != shape[0] * shape[1]:
        cause = (
            "It may be truncated." if values.size < shape[0] * shape[1] else "Is that line right?"
        )
        raise ValueError(
            f"its first line promises {shape[0]} x {shape[1]} = "
            f"{counted(shape[0] * shape[1], 'value')}, and it has {values.size:,}. {cause}"
        )
    if shape[0] != shape[1] and min(shape) > 1 and _has_lines_of(shape[0], text, start):
        raise ValueError(
            f"its first line says {shape[0]} rows of {shape[1]}, but it has {shape[1]} lines of "
            f"{shape[0]} values. The first line must be `rows cols`."
        )
    return values.reshape(shape)


def _read_npy(path: Path) -> Array:
    try:
        matrix: Array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise ValueError(f"it is truncated, or is not a .npy file of numbers ({error}).") from None
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise ValueError(f"it holds {matrix.dtype} of shape {matrix.shape}, not a real matrix.")
    return matrix


def read_matrix(path: str | os.PathLike[str], dtype: DTypeLike = np.float32) -> Array:
    """A matrix from a `.npy` file, or from text: a `rows cols` line, then the values."""
    file, dtype = user_path(path), np.dtype(dtype)
    try:
        with np.errstate(over="raise"):
            values = _read_npy(file) if file.suffix.lower() == ".npy" else _read_text(file, dtype)
            return np.array(values, dtype=dtype, order="C")
    except UnicodeDecodeError:
        reason = "it is not UTF-8 text. Save it as UTF-8, or as a .npy file."
    except (FloatingPointError, OverflowError):
        reason = f"it holds a value that is too large for {dtype}."
    except OSError as error:
        reason = f"{error.strerror}."
    except ValueError as error:
        reason = str(error)
    raise InputError(f"Cannot read {file}: {reason}")
