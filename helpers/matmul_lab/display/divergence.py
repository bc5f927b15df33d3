"""A warp's path through a kernel: the lines that it runs, and the lanes that take part."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
from matplotlib.colors import ListedColormap

from .canvas import BLUE, GREY, ORANGE, PALE, Canvas, literal
from .numerals import counted

_MOST_LETTERS = 58  # of a line of source
_INCHES_A_STEP = 0.17


@dataclass(frozen=True)
class Step:
    line: int
    code: str
    active: npt.NDArray[Any]  # for each lane, whether it takes part

    @property
    def label(self) -> str:
        code = self.code.split("  //")[0]
        return f"{self.line:>3} | {textwrap.shorten(code, _MOST_LETTERS, placeholder=' …')}"


def active_lanes(who: str, steps: Sequence[Step], left_out: int) -> Canvas:
    """A row for each step, with time running down, and a column for each lane."""
    active = np.array([step.active for step in steps], bool).reshape(-1, 32)
    is_partial = np.asarray(~active.all(axis=1))
    fewest = int(active.sum(axis=1).min(initial=32))
    canvas = Canvas(
        8.5, 1.4 + _INCHES_A_STEP * len(steps), f"{who}, with {counted(fewest, 'lane')} at fewest"
    )
    idle = f"some lanes idle in {is_partial.sum()}" if is_partial.any() else "no lane idle in any"
    first = "its first " * bool(left_out)
    canvas.headline(f"{who[0].upper()}{who[1:]} has {idle} of {first}{counted(len(steps), 'step')}")
    axes = canvas.subplots()
    shades = active * (1 + is_partial[:, None])
    palette = ListedColormap([PALE, BLUE, ORANGE])
    axes.pcolormesh(shades, cmap=palette, vmin=0, vmax=2, edgecolors="white", linewidth=0.6)
    axes.set(ylim=(max(len(steps), 1), 0), frame_on=False)
    axes.set_xticks([0.5, 8.5, 16.5, 24.5, 31.5], ["lane 0", "8", "16", "24", "31"], fontsize=9)
    labels = [literal(step.label) for step in steps]
    axes.set_yticks(np.arange(len(steps)) + 0.5, labels, family="monospace", fontsize=8.5)
    axes.tick_params(length=0, labeltop=True, labelbottom=False, labelleft=False, labelright=True)
    more = f" {counted(left_out, 'more step')} would follow." if left_out else ""
    key = "Time runs down. Blue: the whole warp. Orange: part of it. Grey: an idle lane."
    canvas.supxlabel(key + more, x=0.01, ha="left", fontsize=9, color=GREY)
    return canvas
