"""The diagrams of the lesson on mma.sync: lanes and their numbers, a swizzle, and stages."""

from collections.abc import Callable

from .board import FOUR, Board, PerCell, tint
from .canvas import BLUE, GREY, ORANGE, Canvas

_FOLLOWED, _OTHER = tint(ORANGE, 0.7), tint(BLUE)


def _lane_of(row: int, col: int) -> int:
    """The lane that holds this element of A or of the sums."""
    return row % 8 * 4 + col // 2


def _squares(board: Board, x: float, y: float, rows: int, lane_of: PerCell) -> None:
    """Eight columns, each element marked with its lane. Lane 0's stand out."""
    board.cells(x, y, rows, 8, lambda r, c: _FOLLOWED if lane_of(r, c) == 0 else None, lane_of)
    for top in range(0, rows, 8):
        board.box(x, y + top, 8, 8, edge=GREY)


def _mma_lanes() -> Canvas:
    board = Board("A lane holds two neighbours from each square of 8 × 8", 32, 19.6)
    for x, y, rows, name, lane_of in (
        (1, 1.4, 16, "a: 16 × 8 halves", _lane_of),
        (12, 5.4, 8, "b: 8 × 8 halves", lambda r, c: _lane_of(c, r)),
        (23, 1.4, 16, "d: 16 × 8 floats", _lane_of),
    ):
        board.text(x + 4, y - 0.7, name, weight="bold")
        _squares(board, x, y, rows, lane_of)
    board.text(10.5, 9.4, "@", fontsize=14)
    board.text(21.5, 9.4, "→", fontsize=14)
    caption = "Each element is marked with the lane that holds it. Those of lane 0 are coloured."
    board.text(16, 18.7, caption, color=GREY)
    return board.canvas


def _ldmatrix() -> Canvas:
    board = Board("With ldmatrix, eight lanes each name a row, and all 32 receive", 35, 11.8)
    board.text(9, 0.7, "in shared memory", weight="bold")
    for row in range(8):
        board.text(3.2, 1.95 + row, f"lane {row}", "right", fontsize=9)
        board.arrow((3.5, 1.9 + row), (4.9, 1.9 + row), colour=GREY)
        board.box(5, 1.4 + row, 8, 1, "16 bytes", _OTHER, "white")
    board.text(14.5, 5.4, "→", fontsize=14)
    board.text(20, 0.7, "who receives what", weight="bold")
    _squares(board, 16, 1.4, 8, _lane_of)
    board.text(30, 0.7, "and with .trans", weight="bold")
    _squares(board, 26, 1.4, 8, lambda r, c: _lane_of(c, r))
    caption = "The rows may lie anywhere. Lanes 8 to 15 name those of a second square, and so on."
    board.text(17.5, 10.8, caption, color=GREY)
    return board.canvas


def _short_rows() -> Canvas:
    board = Board("Rows of 64 bytes need a new order only in every second row", 28, 8.9)

    def tile(x: float, name: str, key_of: Callable[[int], int], finding: str) -> None:
        def piece(line: int, place: int) -> int:
            return place % 4 ^ key_of(2 * line + place // 4)

        board.text(x, 0.6, name, "left", weight="bold")
        board.text(x - 0.3, 1.6, "first bank", "right", color=GREY, fontsize=9)
        for place in range(8):
            board.text(x + place + 0.5, 1.6, str(4 * place), color=GREY, fontsize=9)
        board.cells(x, 2.1, 4, 8, lambda r, c: None if piece(r, c) else _OTHER, piece)
        for line in range(4):
            rows = f"rows {2 * line}, {2 * line + 1}"
            board.text(x - 0.3, 2.6 + line, rows, "right", color=GREY, fontsize=9)
            for left in (0, 4):
                board.box(x + left, 2.1 + line, 4, 1, edge=GREY)
        board.text(x + 4, 6.9, finding)

    tile(4, "In order", lambda row: 0, "the eight 0s take four wavefronts")
    tile(18, "Swizzled by row / 2 % 4", lambda row: row // 2, "the eight 0s take one")
    board.text(14, 8.2, "Two rows of four pieces go once round the 32 banks.", color=GREY)
    return board.canvas


def _stages() -> Canvas:
    board = Board("With more stages, a slow copy no longer holds up the products", 32, 15.4)
    left, copy, product, phases = 4.6, 4.4, 2.2, 5

    def timeline(y: float, name: str, stages: int) -> None:
        """As each phase starts, it asks for a copy into the stage that the last one has left."""
        board.text(0.3, y - 0.7, name, "left", weight="bold")
        starts: list[float] = []
        for phase in range(phases):
            asked = starts[phase - stages + 1] if phase >= stages - 1 else left
            start = max([asked + copy, *(earlier + product for earlier in starts)])
            starts.append(start)
            row, fill = y + 1.2 * (phase % stages), FOUR[phase % 4]
            board.box(asked, row, copy, 1.1, f"copy {phase}", fill, "white")
            board.box(start, y + 1.2 * stages + 0.3, product, 1.1, str(phase), fill, "white")
        for stage in range(stages):
            board.text(left - 0.4, y + 1.2 * stage + 0.55, f"stage {stage}", "right")
        board.text(left - 0.4, y + 1.2 * stages + 0.85, "multiplying", "right")

    timeline(1.4, "Two stages", 2)
    timeline(7.4, "Four stages", 4)
    board.arrow((left, 14.6), (29.5, 14.6), colour=GREY)
    board.text(29.8, 14.6, "time", "left", color=GREY)
    return board.canvas


TENSOR: dict[str, Callable[[], Canvas]] = {
    "mma-lanes": _mma_lanes,
    "ldmatrix": _ldmatrix,
    "short-rows": _short_rows,
    "stages": _stages,
}
