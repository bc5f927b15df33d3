"""The squared paper that the lessons' diagrams are drawn on."""

from collections.abc import Callable
from typing import Any

from matplotlib.collections import PatchCollection
from matplotlib.colors import to_rgb
from matplotlib.patches import Rectangle

from .canvas import BLUE, GREEN, INK, ORANGE, PALE, PINK, Canvas

PerCell = Callable[[int, int], Any]


def tint(colour: str, strength: float = 0.4) -> tuple[float, ...]:
    return tuple(1 - strength * (1 - channel) for channel in to_rgb(colour))


FOUR = [tint(colour) for colour in (BLUE, ORANGE, GREEN, PINK)]


class Board:
    """Squared paper, with y running down as a matrix's rows do."""

    def __init__(self, title: str, width: float, height: float) -> None:
        self.canvas = Canvas(8, 0.45 + 7.9 * height / width, title)
        self.canvas.headline(title)
        self.axes = self.canvas.subplots()
        self.axes.set(xlim=(0, width), ylim=(height, 0), aspect="equal")
        self.axes.axis("off")

    def text(self, x: float, y: float, text: str, align: str = "center", **style: Any) -> None:
        self.axes.text(x, y, text, ha=align, va="center", **{"color": INK, "fontsize": 10, **style})

    def cells(
        self,
        x: float,
        y: float,
        rows: int,
        columns: int,
        colour: PerCell,
        label: PerCell | None = None,
    ) -> None:
        places = [(r, c) for r in range(rows) for c in range(columns)]
        squares = [Rectangle((x + c, y + r), 1, 1) for r, c in places]
        colours = [colour(r, c) or PALE for r, c in places]
        self.axes.add_collection(PatchCollection(squares, facecolor=colours, edgecolor="white"))
        for r, c in places if label else ():
            self.text(x + c + 0.5, y + r + 0.55, str(label and label(r, c)), fontsize=9)

    def box(
        self,
        x: float,
        y: float,
        width: float,
        height: float,
        text: str = "",
        fill: Any = "none",
        edge: str = INK,
    ) -> None:
        self.axes.add_patch(
            Rectangle(
                (x, y), width, height, facecolor=fill, edgecolor=edge, linewidth=1.3, zorder=2
            )
        )
        self.text(x + width / 2, y + height / 2, text)

    def arrow(
        self,
        start: tuple[float, float],
        end: tuple[float, float],
        style: str = "->",
        colour: str = INK,
    ) -> None:
        self.axes.annotate(
            "",
            end,
            start,
            arrowprops={"arrowstyle": style, "color": colour, "shrinkA": 0, "shrinkB": 0},
        )
