"""The diagrams of the lessons on speed, from register tiles to tensor cores."""

from collections.abc import Callable

from .board import FOUR, Board, tint
from .canvas import BLUE, GREEN, GREY, ORANGE, PALE, PINK, Canvas
from .numerals import counted

_A, _B, _C, _OTHER = FOUR


def _outer_product() -> Canvas:
    board = Board("A thread with a tile of outputs gets more products from each load", 26, 10.6)
    for x, rows, columns in ((2, 1, 1), (9, 4, 1), (17.5, 4, 4)):
        board.cells(x, 2.6, rows, 1, lambda r, c: _A, lambda r, c: f"a{r}")
        board.cells(x + 1.4, 1.2, 1, columns, lambda r, c: _B, lambda r, c: f"b{c}")
        board.cells(x + 1.4, 2.6, rows, columns, lambda r, c: _C, lambda r, c: "×")
        middle, products = x + (1.4 + columns) / 2, rows * columns
        board.text(middle, 7.6, f"{rows} × {columns} outputs", weight="bold")
        board.text(middle, 8.6, f"{rows + columns} loads, {counted(products, 'product')}")
    board.text(13, 10, "One step along K, with values of A in blue and of B in orange", color=GREY)
    return board.canvas


def _lanes(board: Board, x: int, name: str, rows: int, lane: Callable[[int, int], int]) -> None:
    """Who owns each patch, and which patches of a row of B's tile the first load reads."""
    owners = [lane(0, c) for c in range(16)]
    read_first = {owners.index(each) for each in range(8)}
    board.text(x, 0.8, name, "left", weight="bold")
    board.cells(x, 1.8, rows, 16, lambda r, c: {0: _A, 1: _OTHER}.get(lane(r, c)), lane)
    board.text(x, 10.8, "The first load from tile_b, for lanes 0 to 7", "left", fontsize=9)
    board.cells(
        x, 11.4, 1, 16, lambda r, c: _B if c in read_first else None, lambda r, c: 4 * c % 32
    )


def _warp_tile() -> Canvas:
    board = Board("Dealing out patches lets neighbouring lanes read neighbouring words", 36, 16.2)
    _lanes(board, 1, "Before", 4, lambda r, c: c // 2 + 16 * (r // 2))
    _lanes(board, 19, "With warp tiles", 8, lambda r, c: c % 8 + 8 * (r % 4))
    board.text(9, 6.6, "(the warp goes on to the right)", color=GREY, fontsize=9)
    board.text(9, 13.1, "uses half of the banks, twice each")
    board.text(27, 13.1, "uses every bank once")
    key = "Above, each square is 4 × 4 outputs, marked with its lane.\n"
    board.text(18, 15.1, key + "Below, it is four words, marked with their first bank.", color=GREY)
    return board.canvas


def _double_buffering() -> Canvas:
    board = Board(
        "With double buffering, the wait for memory hides behind the arithmetic", 30, 10.4
    )
    for y, name, period in ((1.4, "One buffer", 7.0), (6.0, "Two buffers", 4.2)):
        board.text(0.3, y - 0.7, name, "left", weight="bold")
        board.text(4.2, y + 0.6, "loading", "right")
        board.text(4.2, y + 2.1, "multiplying", "right")
        for phase in range(3):
            load = 4.6 + (phase * period if period == 7 else max(0, 2.8 + (phase - 1) * period))
            board.box(load, y, 2.8, 1.2, f"tiles {phase}", FOUR[phase], "white")
            board.box(
                7.4 + phase * period, y + 1.5, 4.2, 1.2, f"phase {phase}", FOUR[phase], "white"
            )
    board.arrow((4.6, 9.5), (27.5, 9.5), colour=GREY)
    board.text(27.8, 9.5, "time", "left", color=GREY)
    return board.canvas


def _waves() -> Canvas:
    board = Board("A ninth tile costs a whole wave, unless it is shared out", 32, 9.6)
    for x, name in ((3.4, "Whole tiles"), (19.4, "Stream-K")):
        board.text(x, 0.7, name, "left", weight="bold")
        for place in range(4):
            y = 1.5 + 1.5 * place
            board.text(x - 0.3, y + 0.65, f"place {place}", "right", fontsize=9)
            for wave in range(2):
                board.box(x + 4 * wave, y, 4, 1.3, f"tile {4 * wave + place}", _A, "white")
            if name == "Stream-K":
                board.box(x + 8, y, 1, 1.3, "8", _B, "white")
            else:
                fill = PALE if place else _B
                board.box(x + 8, y, 4, 1.3, "idle" if place else "tile 8", fill, "white")
        board.arrow((x, 8.2), (x + 12, 8.2), colour=GREY)
        board.text(x + 6, 8.9, "time", color=GREY)
    board.box(28.5, 1.5, 0.6, 5.8, "", _C, "white")
    board.text(29.3, 4.4, "add\nthe\nparts", "left", fontsize=9)
    return board.canvas


def _floats() -> Canvas:
    board = Board("Sixteen bits can keep a float's range or much of its precision", 46, 10)
    parts = (tint(PINK), tint(ORANGE), tint(BLUE))
    formats = (
        ("float32", 8, 23, "3 × 10³⁸"),
        ("bfloat16", 8, 7, "3 × 10³⁸"),
        ("float16", 5, 10, "65,504"),
    )
    for i, (name, exponent, fraction, largest) in enumerate(formats):
        y, colours = 1.6 + 2.9 * i, [parts[0], *[parts[1]] * exponent, *[parts[2]] * fraction]
        board.text(5.2, y + 0.5, name, "right", weight="bold")
        for bit, colour in enumerate(colours):
            board.box(5.8 + bit, y, 1, 1, "", colour, "white")
        board.text(6.8 + exponent / 2, y - 0.6, f"exponent: {exponent}", fontsize=9)
        board.text(6.8 + exponent + fraction / 2, y - 0.6, f"fraction: {fraction}", fontsize=9)
        board.text(6.4 + len(colours), y + 0.5, f"up to {largest}", "left", fontsize=9)
    board.text(6.1, 1, "sign", fontsize=9)
    return board.canvas


def _ring() -> Canvas:
    board = Board("The producer runs ahead, round a ring of stages", 30, 10)
    states = (
        ("being\nmultiplied", GREEN),
        ("full", BLUE),
        ("being\nfilled", ORANGE),
        ("empty", GREY),
    )
    for stage, (state, colour) in enumerate(states):
        x = 3 + 6.2 * stage
        board.box(x, 3.6, 5, 2.8, f"stage {stage}\n{state}", tint(colour, 0.3), "white")
        if stage:
            board.arrow((x - 1.2, 5), (x, 5), colour=GREY)
    board.axes.plot([26.6, 28, 28, 1.6, 1.6], [5, 5, 7, 7, 5], color=GREY, linewidth=1)
    board.arrow((1.6, 5), (3, 5), colour=GREY)
    board.text(
        17.9, 1.2, "The producer waits for empty, and starts TMA.\nThe bytes arrive at full."
    )
    board.arrow((17.9, 2.3), (17.9, 3.6))
    board.text(1.6, 9.1, "The consumers wait for full, multiply, and arrive at empty.", "left")
    board.arrow((5.5, 8.5), (5.5, 6.4))
    return board.canvas


def _swizzle() -> Canvas:
    board = Board("A swizzle spreads each column of a tile over all the banks", 26, 13)

    def tile(x: float, name: str, piece_at: Callable[[int, int], int], finding: str) -> None:
        board.text(x, 0.6, name, "left", weight="bold")
        for i in range(8):
            board.text(x + i + 0.5, 1.6, str(4 * i), color=GREY, fontsize=9)
            board.text(x - 0.3, 2.6 + i, f"row {i}", "right", color=GREY, fontsize=9)
        board.text(x - 0.3, 1.6, "first bank", "right", color=GREY, fontsize=9)
        board.cells(x, 2.1, 8, 8, lambda r, c: {0: _A, 1: _B}.get(piece_at(r, c)), piece_at)
        board.text(x + 4, 10.9, finding)

    tile(3.5, "In order", lambda r, c: c, "the eight 0s share four banks")
    tile(16.5, "Swizzled", lambda r, c: c ^ r, "the eight 0s use every bank once")
    caption = "Each cell is 16 bytes of shared memory, marked with the piece that it holds."
    board.text(13, 12.3, caption, color=GREY)
    return board.canvas


DRAWINGS = (_outer_product, _warp_tile, _double_buffering, _waves, _floats, _ring, _swizzle)
