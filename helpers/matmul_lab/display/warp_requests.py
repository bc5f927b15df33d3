"""Pictures of one warp's request: over the sectors of global memory, or the banks of shared."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.patches import Rectangle

from .canvas import BLUE, GREY, PALE, RED, Canvas, literal
from .numerals import counted


@dataclass(frozen=True)
class Request:
    what: str
    addresses: npt.NDArray[Any]  # each lane's; -1 for an idle one
    width: int  # bytes
    cost: int  # sectors, or wavefronts
    conflicts: int

    def bytes_wanted(self) -> npt.NDArray[Any]:
        return np.unique(self.addresses[self.addresses >= 0, None] + np.arange(self.width))


def _rows(
    who: str, requests: Sequence[Request], unit: str, heights: list[float]
) -> tuple[Canvas, Any]:
    about = "; ".join(f"{r.what}: {counted(r.cost, unit)}" for r in requests)
    canvas = Canvas(8.5, sum(heights) + 0.7, about)
    worst = max(requests, key=lambda request: request.cost)
    canvas.headline(f"The costliest request of {who} needs {counted(worst.cost, unit)}")
    return canvas, canvas.subplots(len(requests), 1, squeeze=False, height_ratios=heights)[:, 0]


def _sector_row(axes: Axes, request: Request, slots: int) -> None:
    """Lanes above and sectors below, with the gaps between distant sectors closed up."""
    wanted = request.bytes_wanted()
    sectors = np.unique(wanted // 32)
    lefts = np.cumsum(np.r_[0, np.where(np.diff(sectors) > 1, 1.45, 1.05)])
    lefts += (slots - lefts[-1] - 1) / 2

    def place(addresses: npt.NDArray[Any]) -> Any:
        return lefts[np.searchsorted(sectors, addresses // 32)] + addresses % 32 / 32

    boxes = [Rectangle((left, 0), 1, 1) for left in lefts]
    axes.add_collection(PatchCollection(boxes, facecolor=PALE, edgecolor=GREY, linewidth=0.6))
    used = [Rectangle((x, 0), 1 / 32, 1) for x in place(wanted)]
    axes.add_collection(PatchCollection(used, color=BLUE, linewidth=0.2))
    lanes = np.flatnonzero(request.addresses >= 0)
    tops = (np.arange(32) + 0.5) * slots / 32
    ends = place(request.addresses[lanes]) + request.width / 64
    axes.plot([tops[lanes], ends], [2.6, 1], color=BLUE, linewidth=0.6, alpha=0.7)
    for lane in lanes:
        axes.text(tops[lane], 2.7, str(lane), ha="center", fontsize=7)
    for left in lefts[1:][np.diff(sectors) > 1]:
        axes.text(left - 0.22, 0.45, "…", ha="center", fontsize=6, color=GREY)
    axes.set(xlim=(0, slots), ylim=(-0.1, 3.3), xticks=[], frame_on=False)
    axes.set_yticks([0.5, 2.9], ["sectors", "lanes"], color=GREY, fontsize=9)
    axes.tick_params(length=0)
    use = f"{len(wanted)} of {32 * request.cost} bytes wanted"
    title = f"{request.what}: {counted(request.cost, 'sector')}, {use}"
    axes.set_title(literal(title), loc="left", fontsize=10)


def over_sectors(who: str, requests: Sequence[Request]) -> Canvas:
    canvas, rows = _rows(who, requests, "sector", [1.3] * len(requests))
    slots = max(8, round(1.5 * max(request.cost for request in requests)))
    for axes, request in zip(rows, requests, strict=True):
        _sector_row(axes, request, slots)
    canvas.supxlabel(
        "A box is a 32-byte sector, and blue is what the lanes asked for.", fontsize=9, color=GREY
    )
    return canvas


def over_banks(who: str, requests: Sequence[Request]) -> Canvas:
    """The distinct words that a request wants, piled up on their banks."""
    piles = [np.bincount(np.unique(r.bytes_wanted() // 4) % 32, minlength=32) for r in requests]
    canvas, rows = _rows(who, requests, "wavefront", [0.8 + min(p.max(), 16) * 0.07 for p in piles])
    for axes, request, pile in zip(rows, requests, piles, strict=True):
        words = [
            Rectangle((bank - 0.45, i), 0.9, 1) for bank in range(32) for i in range(pile[bank])
        ]
        colour = RED if request.conflicts else BLUE
        axes.add_collection(
            PatchCollection(words, facecolor=colour, edgecolor="white", linewidth=0.4)
        )
        axes.set(
            xlim=(-0.6, 31.6), ylim=(0, max(pile.max(), 2)), xticks=range(32), yticks=[pile.max()]
        )
        axes.set_ylabel("words", fontsize=9, color=GREY)
        axes.tick_params(length=0, labelsize=7.5, colors=GREY)
        axes.spines[["top", "right", "left"]].set_visible(False)
        costs = f"{counted(request.cost, 'wavefront')}, {counted(request.conflicts, 'conflict')}"
        axes.set_title(
            literal(f"{request.what} ({counted(request.width, 'byte')} a lane): {costs}"),
            loc="left",
            fontsize=10,
        )
    rows[-1].set_xlabel("bank", fontsize=9, color=GREY)
    return canvas
