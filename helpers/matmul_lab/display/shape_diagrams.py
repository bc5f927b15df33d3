"""The diagrams of the lesson on small and skinny products."""

from collections.abc import Callable

from .board import FOUR, Board, tint
from .canvas import BLUE, GREY, INK, ORANGE, PALE, Canvas

_USED, _RESULT = tint(BLUE), tint(ORANGE, 0.6)


def _few_tiles() -> Canvas:
    board = Board("A small C has too few tiles, and a skinny one leaves them nearly empty", 32, 11)
    side, top = 4, 1.5  # of a tile of 128 x 128
    for x, name, rows, columns in ((1, "256 × 256", 256, 256), (12, "16 × 4096", 16, 512)):
        height, width = rows * side / 128, columns * side / 128
        board.text(x, 0.7, f"C is {name}", "left", weight="bold")
        board.box(x, top, width, max(height, side), "", PALE, "none")
        board.box(x, top, width, height, "", _USED, "none")
        for row in range(0, rows, 128):
            for column in range(0, columns, 128):
                board.box(x + column * side / 128, top + row * side / 128, side, side)
    board.text(28.6, top + side / 2, "and so on", "left", color=GREY)
    board.text(5, 10.3, "Each square is 128 × 128", color=GREY)
    for y, fill, meaning in (
        (7, _USED, "sums that are stored in C"),
        (8.5, PALE, "sums beyond the edge: computed, and thrown away"),
    ):
        board.box(12, y, 1, 1, "", fill, "none")
        board.text(13.5, y + 0.5, meaning, "left")
    return board.canvas


def _slices_and_parts() -> Canvas:
    board = Board("K is cut twice: into parts for blocks, and into slices for warps", 32, 14.2)
    board.text(0.2, 2.7, "k", "left", style="italic")
    for part, x in enumerate((1.5, 17)):
        board.text(x + 7, 0.6, f"Part {part}, for one block", weight="bold")
        for phase in range(2):
            left = x + 7.1 * phase
            board.text(left + 3.45, 1.6, f"phase {phase}", color=GREY)
            for number, colour in enumerate(FOUR):
                board.box(left + 1.725 * number, 2.1, 1.725, 1.2, str(number), colour, "white")
        for number, colour in enumerate(FOUR):
            middle = x + 1.75 + 3.5 * number
            for phase in range(2):
                start = x + 7.1 * phase + 1.725 * (number + 0.5), 3.3
                board.arrow(start, (middle + 0.6 * phase - 0.3, 5.4), colour=GREY)
            board.box(middle - 1.5, 5.4, 3, 1.4, f"slice {number}", colour, "white")
            board.arrow((middle, 6.8), (x + 5.5 + number, 8.6))
        board.box(x + 2, 8.6, 10, 1.4, "a tile of the workspace", PALE, INK)
        board.arrow((x + 7, 10), (15.25 + 2 * part, 12.4))
    board.text(16.25, 8.3, "added up in\nshared memory", color=GREY)
    board.text(16.25, 10.7, "added up by add_parts", color=GREY)
    board.box(13.25, 12.4, 6, 1.4, "a tile of C", _RESULT, INK)
    return board.canvas


def _way_of_k() -> Canvas:
    board = Board("Transposing an operand only changes which way k runs in memory", 32, 9.8)
    for x, name, rows, columns in (
        (2, "A, or B transposed", 4, 12),
        (22, "B, or A transposed", 6, 4),
    ):
        is_along = columns > rows
        board.text(x + columns / 2, 0.6, name, weight="bold")
        board.cells(x, 2.4, rows, columns, lambda r, c: None)
        board.box(x, 2.4, *((2, 4) if is_along else (4, 2)), "tile", _USED)
    board.arrow((2, 1.8), (13, 1.8))
    board.text(13.5, 1.8, "k", style="italic")
    board.arrow((21.3, 2.4), (21.3, 7.4))
    board.text(21.3, 8, "k", style="italic")
    board.text(8, 9.2, "The next tile is BK columns to the right", color=GREY)
    board.text(24, 9.2, "The next tile is BK rows down", color=GREY)
    return board.canvas


def _lanes_to_a_row() -> Canvas:
    board = Board("With four lanes to a row, one load of a warp takes eight rows", 36, 11.4)
    board.text(9, 0.7, "A warp to a row", weight="bold")
    board.cells(1, 1.5, 8, 16, lambda r, c: None if r else _USED, lambda r, c: "" if r else c)
    board.text(9, 10.5, "Lanes 16 to 31 have nothing to load", color=GREY)
    board.text(27, 0.7, "Four lanes to a row", weight="bold")
    for lane in range(32):
        board.box(19 + lane % 4 * 4, 1.5 + lane // 4, 4, 1, f"lane {lane}", _USED, "white")
    board.text(27, 10.5, "Every lane loads four floats", color=GREY)
    return board.canvas


SHAPES: dict[str, Callable[[], Canvas]] = {
    "few-tiles": _few_tiles,
    "slices-and-parts": _slices_and_parts,
    "way-of-k": _way_of_k,
    "lanes-to-a-row": _lanes_to_a_row,
}
