"""Compare what a program wrote with a teacher's file: text, a picture, `.npy` or raw binary."""

import io
import itertools
import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...checking.operations import RANDOM, Operation
from ...checking.trials import Failure, Trial
from ...errors import InputError
from ...runtime.memory import Array
from .description import Test

_NUMBER = re.compile(
    r"(?<![\w.])[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)(?!\w)", re.IGNORECASE
)
_WHOLE = re.compile(r"[-+]?\d{1,20}")
_SEPARATORS = re.compile(r"[\s,;]+")
_GAP = rb"(?:\s|#[^\n]*\n)+"
_PICTURE = re.compile(rb"P([56])" + 3 * (_GAP + rb"(\d+)") + rb"\s")  # PGM and PPM
_DEFAULT_SHARE = 1e-4  # of a value, and of the average one


class _Content(NamedTuple):
    values: Array
    words: list[str]  # the text between them, if any
    last_digit: float = 0  # the most that printing the values has rounded them by


def _arranged(values: Array, lines: list[int]) -> Array:
    """Text's values in their shape, given how many each line has. A first line may give it."""
    head, rest = values[: lines[0]], values[lines[0] :]
    is_shape = lines[0] <= 3 and all(n > 0 and float(n).is_integer() for n in head)
    if is_shape and math.prod(map(int, head)) == rest.size:
        return rest.reshape([int(n) for n in head])
    return values.reshape(len(lines), -1) if len(set(lines)) == 1 else values


def _from_text(text: str) -> _Content:
    rows = [row for row in map(_NUMBER.findall, text.splitlines()) if row]
    numbers = list(itertools.chain(*rows))
    words = [word for word in _SEPARATORS.split(_NUMBER.sub(" ", text)) if word]
    if not numbers:
        return _Content(np.empty(0), words)
    if all(map(_WHOLE.fullmatch, numbers)):
        values, last_digit = np.array([*map(int, numbers)]), 0.0
        values = values.astype(np.float64) if values.dtype == object else values
    else:
        decimals = max(len(number.partition(".")[2]) for number in numbers)
        is_fixed = decimals and not any("e" in number.lower() for number in numbers)
        values, last_digit = np.array(numbers, np.float64), 10.0**-decimals if is_fixed else 0
    return _Content(_arranged(values, [*map(len, rows)]), words, last_digit)


def _parsed(data: bytes, test: Test) -> _Content:
    """It raises ValueError if the data are not what they start out as."""
    if data.startswith(b"\x93NUMPY"):
        return _Content(np.load(io.BytesIO(data)), [])
    if test.dtype:
        return _Content(np.frombuffer(data, test.dtype).astype(np.dtype(test.dtype).name), [])
    if found := _PICTURE.match(data):
        kind, width, height, most = map(int, found.groups())
        pixels = np.frombuffer(data[found.end() :], ">u2" if most > 255 else "u1").astype(int)
        return _Content(pixels.reshape(height, width, 3 if kind == 6 else 1), [])
    try:
        return _from_text(test.without_ignored(data.decode("utf-8-sig")))
    except UnicodeDecodeError:
        return _Content(np.frombuffer(data, np.uint8), [])


def _size(values: Array) -> str:
    return " x ".join(f"{n:,}" for n in values.shape)


def _operation(name: str, wanted: _Content, test: Test) -> Operation:
    """One whose result is the teacher's, so that it is judged and explained as any other is."""
    values, rtol, atol = wanted.values, test.rtol, test.atol
    if values.dtype.kind == "f" and rtol is atol is None:
        usual = float(np.abs(values[np.isfinite(values)], dtype=float).sum() / values.size)
        rtol, atol = _DEFAULT_SHARE, _DEFAULT_SHARE * usual + wanted.last_digit
    operation = Operation(name, lambda: values, lambda rng, n: [], [1], rtol=rtol, atol=atol)
    operation.names = [name]
    return operation


def compare(name: str, data: bytes, expected: Path, test: Test) -> Failure | None:
    """What is wrong with the output of this name."""
    try:
        wanted = _parsed(expected.read_bytes(), test)
    except (ValueError, EOFError) as error:
        raise InputError(f"Cannot read the expected output {expected}: {error}.") from None
    try:
        got = _parsed(data, test)
    except (ValueError, EOFError):
        return Failure(f"{name} is cut short, or is not in the format that was asked for.")
    for ours, theirs in itertools.zip_longest(got.words, wanted.words):
        if ours != theirs:
            found, due = (repr(word[:40]) if word else "nothing more" for word in (ours, theirs))
            return Failure(f"{name} has {found}, where it should have {due}.")
    ours, theirs = (np.atleast_1d(each.values.squeeze()) for each in (got, wanted))
    is_flat = 1 in (ours.ndim, theirs.ndim)  # as when the lines are broken in other places
    if ours.size != theirs.size or (ours.shape != theirs.shape and not is_flat):
        return Failure(f"{name} has {_size(ours)} values, and should have {_size(theirs)}.")
    if not ours.size:
        return None
    dtype = np.result_type(ours, theirs)
    if dtype == np.float64 and not (test.rtol is not None and test.rtol < 1e-6):
        dtype = np.dtype(np.float32) if theirs.dtype.kind == "f" else dtype
    with np.errstate(over="ignore"):
        operation = _operation(name, wanted._replace(values=theirs.astype(dtype)), test)
        return Trial(operation, (1,), dtype, RANDOM).judge(ours.astype(dtype).reshape(theirs.shape))
