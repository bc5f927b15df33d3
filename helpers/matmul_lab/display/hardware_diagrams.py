"""Diagrams of the machine itself: a multiprocessor, its memories, and how it hides a wait."""

from dataclasses import dataclass

from .board import FOUR, Board, tint
from .canvas import BLUE, GREEN, GREY, ORANGE, PALE, Canvas

_SCHEDULERS = 4  # in a multiprocessor, on every GPU that the course runs on
_KB, _MB = 1 << 10, 1 << 20


@dataclass(frozen=True)
class Chip:
    """What the diagrams say of a GPU."""

    name: str
    multiprocessors: int
    warps: int  # this and the next two are for one multiprocessor
    registers: int
    l1_bytes: int
    l2_bytes: int
    dram_gb: int
    latencies: tuple[float, float, float]  # of L1, L2 and DRAM, in cycles


def _quarter(board: Board, x: float, warps: int, running: int) -> None:
    """One scheduler, with its warps, its registers and its arithmetic units."""
    board.cells(x, 2, 2, warps // 2, lambda r, c: BLUE if 8 * r + c == running else FOUR[0])
    board.box(x, 4.9, 8, 1.8, "warp scheduler", PALE, "white")
    board.arrow((x + running % 8 + 0.5, 3 + running // 8), (x + running % 8 + 0.5, 4.9))
    board.arrow((x + 4, 6.7), (x + 4, 7.6))
    board.cells(x, 7.6, 4, 8, lambda r, c: tint(ORANGE, 0.7))
    board.box(x, 12, 8, 1.8, "registers", FOUR[2], "white")


def multiprocessor(chip: Chip) -> Canvas:
    board = Board("An SM holds many warps, and starts four instructions a cycle", 54, 19)
    board.box(0.3, 1, 37, 16.2)
    for quarter, running in enumerate((10, 13, 8, 14)):
        _quarter(board, 1.3 + 9 * quarter, chip.warps // _SCHEDULERS, running)
    board.box(1.3, 14.3, 35, 2.1, "L1 cache and shared memory", FOUR[3], "white")
    for y, text in (
        (3, f"places for {chip.warps} warps"),
        (5.8, "each picks a warp that is ready"),
        (9.6, "float32 units, one for each lane"),
        (12.9, f"{chip.registers:,} in all"),
        (15.35, f"{chip.l1_bytes // _KB} kB"),
    ):
        board.text(38, y, text, "left")
    board.text(18.8, 18.2, f"one of the {chip.multiprocessors} in the {chip.name}", color=GREY)
    return board.canvas


def memory_hierarchy(chip: Chip) -> Canvas:
    l1, l2, dram = chip.latencies
    board = Board(
        f"The {chip.name}'s memories grow larger and slower away from the threads", 40, 13.6
    )
    for x in (0.5, 7.7, 17.1):
        board.box(x, 1.4, 6.8, 4.8)
        board.text(x + 3.4, 0.7, "SM", color=GREY)
        board.box(x + 0.3, 1.7, 6.2, 1.9, "registers", FOUR[2], "white")
        board.box(x + 0.3, 4, 6.2, 1.9, "L1, shared", FOUR[3], "white")
        board.arrow((x + 3.4, 6.2), (x + 3.4, 7.3), "<->")
    board.text(15.8, 3.8, "…", fontsize=14)
    board.box(0.5, 7.3, 23.4, 1.9, "L2 cache", FOUR[1], "white")
    board.arrow((12.2, 9.2), (12.2, 10.3), "<->")
    board.box(0.5, 10.3, 23.4, 2.8, "DRAM, on chips of its own", FOUR[0], "white")
    board.text(28, 0.7, "size", color=GREY)
    board.text(39.5, 0.7, "latency, measured", "right", color=GREY)
    for y, size, wait in (
        (2.65, f"{4 * chip.registers // _KB} kB each", "no load needed"),
        (4.95, f"{chip.l1_bytes // _KB} kB each", f"{l1:.0f} cycles"),
        (8.25, f"{chip.l2_bytes // _MB} MB", f"{l2:.0f} cycles"),
        (11.7, f"{chip.dram_gb} GB", f"{dram:.0f} cycles"),
    ):
        board.text(28, y, size)
        board.text(39.5, y, wait, "right")
    return board.canvas


def _turns(board: Board, y: float, warps: int) -> None:
    """Warps that each work for two cycles and then wait for six, and their scheduler."""
    board.cells(6, y, warps, 24, lambda r, c: BLUE if c // 2 % 4 == r else c < 2 * r and "white")
    for warp in range(warps):
        board.text(5.6, y + warp + 0.5, f"warp {warp}", "right")
    below = y + warps + 0.3
    board.cells(6, below, 1, 24, lambda r, c: GREEN if c // 2 % 4 < warps else "white")
    board.box(6, below, 24, 1, edge=GREY)
    board.text(5.6, below + 0.5, "scheduler", "right")
    board.text(30.5, below + 0.5, f"busy {warps / 4:.0%}", "left", weight="bold")


def _latency_hiding() -> Canvas:
    board = Board("Each warp waits as long as ever, but four keep the scheduler busy", 36, 12.4)
    board.text(7, 0.6, "works", color=BLUE)
    board.text(11, 0.6, "waits for a load", color=GREY)
    _turns(board, 1.2, 1)
    _turns(board, 5, 4)
    board.arrow((6, 11.4), (28, 11.4), colour=GREY)
    board.text(28.3, 11.4, "time", "left", color=GREY)
    return board.canvas


DRAWINGS = (_latency_hiding,)
