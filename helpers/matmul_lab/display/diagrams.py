"""The diagrams with which the lessons introduce their ideas."""

import functools
from collections.abc import Callable

from matplotlib.patches import Rectangle

from . import hardware_diagrams, speed_diagrams
from .board import FOUR, Board, tint
from .canvas import BLUE, GREEN, GREY, ORANGE, PALE, PINK, RED, Canvas


def _threads() -> Canvas:
    board = Board("A thread finds its index from its block and its place in that block", 18, 4.4)
    for block in range(3):
        board.box(5.5 + 4 * block, 0.2, 4, 1, f"{block}", FOUR[block], "white")
    board.cells(5.5, 1.3, 1, 12, lambda r, c: FOUR[c // 4], lambda r, c: c % 4)
    board.cells(5.5, 3.1, 1, 12, lambda r, c: FOUR[c // 4], lambda r, c: c)
    for y, name in ((0.7, "blockIdx.x"), (1.8, "threadIdx.x"), (3.6, "i = 4 * block + thread")):
        board.text(5.2, y, name, "right", family="monospace")
    board.arrow((12, 2.3), (12, 3.1))
    board.text(12.2, 2.7, "4 * 1 + 2", "left", fontsize=9)
    return board.canvas


def _memories() -> Canvas:
    board = Board("The host and the device each have their own memory", 20, 5.2)
    for x, top, bottom, colour in (
        (0.5, "host: the CPU\nruns Python", "host memory\nNumPy arrays", FOUR[1]),
        (13.5, "device: the GPU\nruns kernels", "device memory\ndevice arrays", FOUR[0]),
    ):
        board.box(x, 0.2, 6, 2, top, colour, "white")
        board.box(x, 2.4, 6, 2.6, bottom, PALE, "white")
    for y, text, style in (
        (1.4, "kernel[grid, block](...)", "->"),
        (3.3, "lab.to_device(a)", "->"),
        (4.6, "d.get()", "<-"),
    ):
        board.arrow((6.7, y), (13.3, y), style)
        board.text(10, y - 0.45, text, family="monospace")
    return board.canvas


def _host_steps() -> Canvas:
    board = Board("A program's data goes to the device and back, in five steps", 26, 9.4)
    board.box(7.5, 0.2, 4.5, 9, "", tint(ORANGE, 0.15), "white")
    board.box(20, 0.2, 5.5, 9, "", tint(BLUE, 0.15), "white")
    board.text(9.75, 0.8, "host memory")
    board.text(22.75, 0.8, "device memory")
    steps = (
        ("1  allocate", "cudaMalloc", "", "", "d_x  d_y  d_z"),
        ("2  copy in", "cudaMemcpy", "x  y", "->", "d_x  d_y"),
        ("3  launch", "add<<<...>>>", "", "", "d_z = d_x + d_y"),
        ("4  copy out", "cudaMemcpy", "z", "<-", "d_z"),
        ("5  free", "cudaFree", "", "", "d_x  d_y  d_z"),
    )
    for number, (step, call, host, arrow, device) in enumerate(steps):
        y = 2.2 + 1.5 * number
        board.text(0.2, y, step, "left")
        board.text(3.4, y, call, "left", family="monospace")
        if arrow:
            board.box(8, y - 0.5, 3.5, 1, host, FOUR[1], "white")
            board.arrow((11.7, y), (20.2, y), arrow)
            label = "cudaMemcpyHostToDevice" if arrow == "->" else "cudaMemcpyDeviceToHost"
            board.text(16, y - 0.45, label, family="monospace", fontsize=9)
        is_filled = 0 < number < len(steps) - 1
        fill, edge = (FOUR[0], "white") if is_filled else ("white", GREY)
        board.box(20.4, y - 0.5, 4.7, 1, device, fill, edge)
    return board.canvas


def _product() -> Canvas:
    board = Board("An element of C is a row of A times a column of B", 23, 7.2)
    board.cells(1.5, 1.5, 4, 5, lambda r, c: r == 1 and BLUE)
    board.cells(9.5, 1, 5, 3, lambda r, c: c == 2 and ORANGE)
    board.cells(16.5, 1.5, 4, 3, lambda r, c: (r, c) == (1, 2) and GREEN)
    for x, y, text in (
        (4, 6.6, "A: M rows, K columns"),
        (11, 6.6, "B: K rows, N columns"),
        (18, 6.6, "C: M rows, N columns"),
        (0.9, 3, "i"),
        (12, 0.5, "j"),
        (20.7, 3, "C[i, j]"),
    ):
        board.text(x, y, text)
    board.text(8, 3.5, "×", fontsize=16)
    board.text(14.5, 3.5, "=", fontsize=16)
    return board.canvas


def _row_major() -> Canvas:
    board = Board("In memory, a matrix's rows lie end to end", 20, 4.4)
    board.cells(0.5, 0.4, 3, 4, lambda r, c: FOUR[r], lambda r, c: f"{r},{c}")
    board.cells(7.5, 1.4, 1, 12, lambda r, c: FOUR[c // 4], lambda r, c: f"{c // 4},{c % 4}")
    board.cells(7.5, 2.4, 1, 12, lambda r, c: "white", lambda r, c: c)
    board.arrow((5, 1.9), (7, 1.9))
    board.text(2.5, 3.9, "row, column")
    board.text(13.5, 3.9, "flat index = row * 4 + column")
    return board.canvas


def _blocks(board: Board, x: float, y: float, across: int, down: int) -> None:
    for r in range(down):
        for c in range(across):
            board.box(x + 4 * c, y + 4 * r, 4, 4)


def _grid() -> Canvas:
    board = Board("Blocks of threads cover C, with one thread for each element", 29, 10)
    board.cells(
        2,
        1.5,
        8,
        12,
        lambda r, c: GREEN if (r, c) == (5, 10) else (r // 4, c // 4) == (1, 2) and FOUR[2],
    )
    _blocks(board, 2, 1.5, 3, 2)
    board.arrow((2, 0.8), (6, 0.8))
    board.text(6.3, 0.8, "x, along the columns", "left")
    board.arrow((1.2, 1.5), (1.2, 5.5))
    board.text(1.2, 6.2, "y")
    lines = (
        "blockDim  = (4, 4)",
        "blockIdx  = (2, 1)",
        "threadIdx = (2, 1)",
        "",
        "col = 2 * 4 + 2 = 10",
        "row = 1 * 4 + 1 = 5",
    )
    board.text(17.5, 5.7, "\n".join(lines), "left", family="monospace", linespacing=1.5)
    board.arrow((17, 7), (13, 7))
    return board.canvas


def _overhang() -> Canvas:
    board = Board("Rounding the grid up leaves threads with no element of their own", 29, 9)
    board.cells(
        1,
        0.5,
        8,
        12,
        lambda r, c: FOUR[2] if r < 7 and c < 10 else tint(RED, 0.6),
        lambda r, c: "" if r < 7 and c < 10 else "×",
    )
    _blocks(board, 1, 0.5, 3, 2)
    board.text(14.5, 2.5, "C has 7 rows and 10 columns: 70 elements.", "left")
    board.text(14.5, 4.3, "Six blocks of 4 × 4 have 96 threads.", "left")
    board.text(14.5, 6.1, "The 26 marked × must do nothing.", "left", color=RED)
    return board.canvas


def _timeline() -> Canvas:
    board = Board("A launch returns at once, so a host clock misses the kernel", 22, 6)
    for level, name in ((2, "host"), (4, "device")):
        board.text(2, level, name, "right")
        board.arrow((2.3, level), (21.7, level), colour=GREY)
    for x, y, width, text, colour in (
        (3, 1.4, 2.5, "launch", FOUR[1]),
        (8, 1.4, 11, "waits for the stop event", PALE),
        (6, 3.4, 12.5, "the kernel runs", FOUR[0]),
    ):
        board.axes.add_patch(Rectangle((x, y), width, 1.2, facecolor=colour, zorder=4))
        board.text(x + width / 2, y + 0.6, text, zorder=5)
    board.arrow((3, 0.9), (5.5, 0.9), "<->", RED)
    board.text(5.9, 0.8, "what a host clock around the launch sees", "left", color=RED)
    board.arrow((6, 5), (18.5, 5), "<->", BLUE)
    board.text(12.2, 5.6, "what two CUDA events see", color=BLUE)
    return board.canvas


def _warps() -> Canvas:
    board = Board("A warp is 32 threads in a row, counting along x first", 24, 8)
    board.cells(2.5, 1.3, 6, 16, lambda r, c: FOUR[r // 2], lambda r, c: (16 * r + c) % 32)
    board.text(10.5, 0.6, "threadIdx.x from 0 to 15; the numbers are lanes")
    board.text(1.4, 4.3, "threadIdx.y", rotation=90)
    for warp in range(3):
        board.text(19, 2.3 + 2 * warp, f"warp {warp}", "left")
    board.text(19, 7.6, "and so on", "left", color=GREY)
    return board.canvas


def _tiles() -> Canvas:
    board = Board("A block works through its rows of A and columns of B a tile at a time", 44, 16)
    strong = [tint(colour, 0.55) for colour in (BLUE, ORANGE, PINK)]
    board.cells(0.5, 1.8, 12, 12, lambda r, c: r // 4 == 1 and strong[c // 4])
    board.cells(16, 1.8, 12, 12, lambda r, c: c // 4 == 2 and strong[r // 4])
    board.cells(31.5, 1.8, 12, 12, lambda r, c: (r // 4, c // 4) == (1, 2) and GREEN)
    for phase in range(3):
        board.box(0.5 + 4 * phase, 5.8, 4, 4, f"phase\n{phase}")
        board.box(24, 1.8 + 4 * phase, 4, 4, f"phase\n{phase}")
    board.box(39.5, 5.8, 4, 4)
    for x, name in ((6.5, "A"), (22, "B"), (37.5, "C")):
        board.text(x, 0.8, name, weight="bold")
    board.text(14.2, 7.8, "×", fontsize=16)
    board.text(29.7, 7.8, "=", fontsize=16)
    board.text(
        22,
        15,
        "Each phase multiplies two tiles of one colour, and adds the result to a tile of C.",
    )
    return board.canvas


def _zero_fill() -> Canvas:
    board = Board("Slots past the edge hold zeros, which add nothing to a sum", 24, 9.4)
    board.cells(1, 0.5, 7, 6, lambda r, c: r >= 4 and c >= 4 and FOUR[0])
    _blocks(board, 1, 0.5, 2, 2)
    board.text(5, 9, "A is 7 × 6, and tiles are 4 × 4")
    board.arrow((9.5, 6.5), (13.5, 6.5))
    board.cells(
        14,
        4.5,
        4,
        4,
        lambda r, c: r < 3 and c < 2 and FOUR[0],
        lambda r, c: f"{r + 4},{c + 4}" if r < 3 and c < 2 else 0,
    )
    board.box(14, 4.5, 4, 4)
    board.text(16, 3.7, "the last tile, in shared memory")
    return board.canvas


def _bank(width: int, row: int, column: int) -> int:
    return (row * width + column) % 8


def _banks() -> Canvas:
    board = Board("One spare word in each row spreads a column over all the banks", 24, 10.6)
    for x, width, text in (
        (1.5, 8, "8 words a row: a column is in one bank"),
        (13.5, 9, "9 words a row: it is in all eight"),
    ):
        board.cells(
            x,
            1.2,
            8,
            width,
            lambda r, c: FOUR[1] if c == 0 else "white" if c == 8 else None,
            functools.partial(_bank, width),
        )
        board.text(x + width / 2, 0.6, text)
    board.text(12, 10, "Each word shows its bank. This toy has 8 banks; a GPU has 32.", color=GREY)
    return board.canvas


def _rows() -> Canvas:
    board = Board("What neighbouring threads read at one moment", 28, 10.2)
    board.cells(1, 1.3, 8, 12, lambda r, c: c == 2 and FOUR[0], lambda r, c: r if c == 2 else "")
    board.cells(
        15,
        1.3,
        8,
        12,
        lambda r, c: r == 0 and c < 8 and FOUR[2],
        lambda r, c: c if r == 0 and c < 8 else "",
    )
    board.text(7, 0.6, "a thread for each row: far apart in memory")
    board.text(21, 0.6, "many threads for one row: side by side")
    board.text(14, 9.8, "The matrix is A, and the numbers are threads.", color=GREY)
    return board.canvas


def _tree() -> Canvas:
    board = Board("A tree adds up 8 numbers in 3 steps, and 128 in 7", 18, 7.4)
    values = [3, 1, 4, 1, 5, 9, 2, 6]
    for level in range(4):
        half, y = len(values) // 2, 0.2 + 2 * level
        for i, value in enumerate(values):
            board.box(
                5 + 1.5 * i,
                y,
                1.3,
                1,
                str(value),
                FOUR[0] if i < max(half, 1) else FOUR[1],
                "white",
            )
            if half:
                board.arrow((5.65 + 1.5 * i, y + 1), (5.65 + 1.5 * (i % half), y + 2), colour=GREY)
        board.text(
            4.4, y + 1.5 if half else y + 0.5, f"half = {half}" if half else "the sum", "right"
        )
        values = [values[i] + values[i + half] for i in range(half)]
    return board.canvas


DIAGRAMS: dict[str, Callable[[], Canvas]] = {
    draw.__name__[1:].replace("_", "-"): draw
    for draw in (
        _threads,
        _memories,
        _host_steps,
        _product,
        _row_major,
        _grid,
        _overhang,
        _timeline,
        _warps,
        _tiles,
        _zero_fill,
        _banks,
        _rows,
        _tree,
        *hardware_diagrams.DRAWINGS,
        *speed_diagrams.DRAWINGS,
    )
}
