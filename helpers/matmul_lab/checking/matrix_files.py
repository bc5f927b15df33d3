"""Read a matrix from a file."""

import os
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..files import user_path
from ..runtime.memory import Array

_LARGEST_TEXT = 256 << 20  # bytes


def _first_misfit(lines: list[str]) -> str:
    for number, line in enumerate(lines, start=1):
        for word in line.split():
            try:
                float(word)
            except ValueError:
                advice = " Use spaces between values, and a point for decimals." * any(
                    c in word for c in ",;"
                )
                return f"line {number} has {word[:40]!r}, which is not a number.{advice}"
    return "it holds something other than numbers."


def _read_text(path: Path) -> Array:
    with path.open("rb") as file:  # a pipe has no size to ask for, so the reading is limited too
        is_large = path.stat().st_size > _LARGEST_TEXT
        content = b"" if is_large else file.read(_LARGEST_TEXT + 1)
    if is_large or len(content) > _LARGEST_TEXT:
        raise ValueError(f"it is larger than {_LARGEST_TEXT >> 20} MB. Save it as .npy instead.")
    lines = content.decode("utf-8-sig").splitlines()
    header, *rows = [words for line in lines if (words := line.split())] or [[]]
    if len(header) != 2 or not all(word.isdecimal() for word in header):
        found = " ".join(header)[:40]
        raise ValueError(f"its first line must be two whole numbers, `rows cols`, not {found!r}.")
    shape = int(header[0]), int(header[1])
    try:
        values = np.array([word for row in rows for word in row], dtype=np.float64)
    except ValueError:
        raise ValueError(_first_misfit(lines)) from None
    if values.size != shape[0] * shape[1]:
        cause = (
            "It may be truncated." if values.size < shape[0] * shape[1] else "Is that line right?"
        )
        raise ValueError(
            f"its first line promises {shape[0]} x {shape[1]} = {shape[0] * shape[1]:,} values, "
            f"and it has {values.size:,}. {cause}"
        )
    if (
        shape[0] != shape[1]
        and len(rows) == shape[1] > 1
        and {*map(len, rows)} == {shape[0]} != {1}
    ):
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


def read_matrix(path: str | os.PathLike[str]) -> Array:
    """A float32 matrix from a `.npy` file, or from text: a `rows cols` line, then the values."""
    file = user_path(path)
    try:
        values = (_read_npy if file.suffix.lower() == ".npy" else _read_text)(file)
        with np.errstate(over="raise"):
            return np.array(values, dtype=np.float32, order="C")
    except UnicodeDecodeError:
        reason = "it is not UTF-8 text. Save it as UTF-8, or as a .npy file."
    except FloatingPointError:
        reason = "it holds a value that is too large for float32."
    except OSError as error:
        reason = f"{error.strerror}."
    except ValueError as error:
        reason = str(error)
    raise InputError(f"Cannot read {file}: {reason}")
