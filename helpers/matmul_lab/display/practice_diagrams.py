"""A picture for each practice problem: a small example, with one output and what goes into it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .board import Board, tint
from .canvas import BLUE, GREEN, GREY, ORANGE, RED, Canvas

_WIDTH, _GAP = 27, 2.0  # in cells
_READ, _WRITTEN = tint(BLUE), tint(ORANGE, 0.6)


class _Grid(NamedTuple):
    name: str
    values: Any
    marks: list[tuple[Any, Any]]  # an index into the values, and its colour
    then: str = ""  # the sign that follows it


def _example(title: str, caption: str, *grids: _Grid) -> Canvas:
    tables = [np.atleast_2d(grid.values) for grid in grids]
    height = max(map(len, tables))
    board = Board(title, _WIDTH, height + 2.3)
    x = (_WIDTH - sum(table.shape[1] + _GAP for table in tables) + _GAP) / 2
    for grid, table in zip(grids, tables, strict=True):
        _draw(board, x, 1 + (height - len(table)) / 2, grid, table)
        x += table.shape[1] + _GAP
    board.text(_WIDTH / 2, height + 1.8, caption, color=GREY)
    return board.canvas


def _draw(board: Board, x: float, y: float, grid: _Grid, table: Any) -> None:
    (rows, columns), chosen = table.shape, np.zeros(table.shape, int)
    for number, (index, _) in enumerate(grid.marks, start=1):
        chosen[index] = number
    colours = [None, *(colour for _, colour in grid.marks)]
    board.cells(x, y, rows, columns, lambda r, c: colours[chosen[r, c]], lambda r, c: table[r, c])
    board.text(x + columns / 2, y - 0.5, grid.name)
    board.text(x + columns + _GAP / 2, y + rows / 2, grid.then, fontsize=14)


def _digits(*shape: int, low: int = 0, high: int = 10) -> Any:
    return np.random.default_rng(shape).integers(low, high, shape)


def _grayscale() -> Canvas:
    rgb = _digits(3, 4, 3, high=256)
    channels = [(np.s_[:, i::3], tint(c, 0.15)) for i, c in enumerate((RED, GREEN, BLUE))]
    pixel = [(np.s_[1, 6 + i], tint(c, 0.6)) for i, c in enumerate((RED, GREEN, BLUE))]
    return _example(
        "Three neighbouring bytes make one pixel",
        "Each row of the image runs red, green, blue, red, green, blue, ...",
        _Grid("rgb, 3 × 4 × 3", rgb.reshape(3, 12), channels + pixel, "→"),
        _Grid("out, 3 × 4", rgb @ [77, 150, 29] // 256, [(np.s_[1, 2], _WRITTEN)]),
    )


def _windows(image: Any, side: int) -> Any:
    return np.lib.stride_tricks.sliding_window_view(np.pad(image, side // 2), (side, side))


def _blur() -> Canvas:
    image = _digits(5, 7, high=100)
    sums, counts = (_windows(a, 3).sum(axis=(2, 3)) for a in (image, np.ones_like(image)))
    return _example(
        "A pixel becomes the mean of the neighbours that it has",
        "Nine in the middle, six along an edge, and four in a corner",
        _Grid("image", image, [(np.s_[2:5, 3:6], _READ), (np.s_[:2, :2], tint(GREEN))], "→"),
        _Grid("out", sums // counts, [(np.s_[3, 4], _READ), (np.s_[0, 0], tint(GREEN))]),
    )


def _transpose() -> Canvas:
    X = np.arange(24).reshape(4, 6)
    return _example(
        "Neighbours in X are a whole row apart in the output",
        "A warp that loads the blue cells together cannot store them together",
        _Grid("X, 4 × 6", X, [(np.s_[1], _READ)], "→"),
        _Grid("out, 6 × 4", X.T, [(np.s_[:, 1], _READ)]),
    )


def _convolution() -> Canvas:
    tile = [(np.s_[2:5, 2:6], _WRITTEN)]
    blank = np.full((7, 8), "")
    return _example(
        "A tile of outputs needs a halo of inputs around it",
        "The dark 5 × 5 window, times the weights, makes the dark output",
        _Grid("image", blank, [(np.s_[:], tint(BLUE, 0.2)), (np.s_[:5, :5], tint(BLUE, 0.6))], "×"),
        _Grid("WEIGHTS", blank[:5, :5], [(np.s_[:], tint(GREEN))], "→"),
        _Grid("out", blank, [*tile, (np.s_[2, 2], RED)]),
    )


def _histogram() -> Canvas:
    data = _digits(3, 8, high=4)
    counts = np.array([np.bincount(share, minlength=4) for share in data])
    return _example(
        "Each block counts its own share, and the counts are added at the end",
        "With four values in place of 256. The colours follow the value 2.",
        _Grid("data: a row for each block", data, [(data == 2, _READ)], "→"),
        _Grid("private counts", counts, [(np.s_[:, 2], tint(GREEN))], "→"),
        _Grid("out", counts.sum(axis=0), [(np.s_[0, 2], _WRITTEN)]),
    )


def _batched() -> Canvas:
    A, B = _digits(3, 2, 2, high=4), _digits(3, 2, 4, high=4)
    others = [(np.s_[:2], tint(GREY, 0.3)), (np.s_[4:], tint(GREY, 0.3))]
    return _example(
        "The matrices of a batch lie one after another",
        "out[1] = A[1] @ B[1], and no product needs anything of another",
        _Grid("A, 3 × 2 × 2", A.reshape(6, 2), [*others, (np.s_[2:4], _READ)], "@"),
        _Grid("B, 3 × 2 × 4", B.reshape(6, 4), [*others, (np.s_[2:4], _READ)], "="),
        _Grid("out, 3 × 2 × 4", (A @ B).reshape(6, 4), [*others, (np.s_[2:4], _WRITTEN)]),
    )


def _transposed_product() -> Canvas:
    A, B = _digits(4, 3, high=4), _digits(4, 5, high=4)
    return _example(
        "In A.T @ B, a column meets a column",
        "out[1, 3] is column 1 of A times column 3 of B",
        _Grid("A, K × M", A, [(np.s_[:, 1], _READ)], ","),
        _Grid("B, K × N", B, [(np.s_[:, 3], _READ)], "→"),
        _Grid("out, M × N", A.T @ B, [(np.s_[1, 3], _WRITTEN)]),
    )


def _bias_and_relu() -> Canvas:
    product, bias = _digits(3, 4, low=-6, high=7), _digits(4, low=-3, high=4)
    cell = np.s_[1, 2]
    return _example(
        "Only the last of these matrices need ever be in memory",
        "Each step needs just one element of the step before, which the thread has in a register",
        _Grid("X @ W", product, [(cell, tint(GREEN))], "+"),
        _Grid("bias", bias, [(np.s_[0, 2], _READ)], "="),
        _Grid("X @ W + bias", product + bias, [(cell, tint(GREEN))], "→"),
        _Grid("out", np.maximum(product + bias, 0), [(cell, _WRITTEN)]),
    )


def _softmax() -> Canvas:
    X = np.array([[1, 3, 0, 2], [120, 119, 121, 121], [-7, -5, -6, -8]])
    shifted = X - X.max(axis=1, keepdims=True)
    powers, row = np.exp(shifted), np.s_[1]

    def decimals(values: Any) -> Any:
        return np.vectorize(lambda v: f"{v:.2f}".lstrip("0").removesuffix(".00"))(values)

    return _example(
        "Every output depends on its whole row, twice",
        "First through the row's maximum, and then through the sum of its powers",
        _Grid("X", X, [(row, _READ)], "→"),
        _Grid("less the maximum", shifted, [(row, tint(GREEN))], "→"),
        _Grid("powers of e", decimals(powers), [(row, tint(GREEN))], "→"),
        _Grid("over their sum", decimals(powers / powers.sum(1, keepdims=True)), [(row, _WRITTEN)]),
    )


PRACTICE: dict[str, Callable[[], Canvas]] = {
    "grayscale": _grayscale,
    "blur": _blur,
    "transpose": _transpose,
    "convolution": _convolution,
    "histogram": _histogram,
    "batched-product": _batched,
    "at-times-b": _transposed_product,
    "bias-and-relu": _bias_and_relu,
    "row-softmax": _softmax,
}
