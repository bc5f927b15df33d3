"""The figure that every picture is drawn on, and the course's colours."""

import io
import textwrap
import zlib
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from .notebook import NOT_COMPARED, Bundle

# Okabe and Ito's colours, which readers with any kind of colour vision can tell apart.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
SKY, PINK, INK, GREY, PALE = "#56B4E9", "#CC79A7", "#222222", "#777777", "#ECECEC"
WINE, INDIGO, OLIVE = "#882255", "#332288", "#999933"  # from Paul Tol's muted set
SAND, ROSE, TEAL, PURPLE = "#B8A040", "#CC6677", "#44AA99", "#AA4499"  # likewise; sand is darkened

_LETTERS_AN_INCH, _INCHES_A_LINE = 13, 0.17  # in a footnote

_KERNEL_COLOURS = {
    **dict.fromkeys(("cuBLAS", "CuPy"), INK),
    **dict.fromkeys(("naive", "add", "thread per row"), BLUE),
    **dict.fromkeys(("naive, x on rows", "transposed"), RED),
    **dict.fromkeys(("naive, in memory", "naive with copies", "add with copies", "shared x"), SKY),
    **dict.fromkeys(("tiled", "tiled 16", "warp per row"), GREEN),
    **dict.fromkeys(("tiled 32", "block tree"), INDIGO),
    **dict.fromkeys(("tiled in Numba", "transposed, padded", "Numba i-k-j"), OLIVE),
    **dict.fromkeys(("yours", "worked solution", "lab.matmul", "lab.matvec", "tiled 8"), PINK),
    **dict.fromkeys(("Numba parallel", "tiled 4"), WINE),
    **dict.fromkeys(("coarsened", "WMMA direct"), SAND),
    **dict.fromkeys(("register tiles", "row pieces"), RED),
    **dict.fromkeys(("wide loads", "TMA"), ROSE),
    **dict.fromkeys(("transposed A", "WMMA tiled"), TEAL),
    **dict.fromkeys(("warp tiles", "wgmma"), PURPLE),
    **dict.fromkeys(("double buffered", "producer, consumer"), OLIVE),
    **dict.fromkeys(("pipelined", "persistent"), WINE),
    **dict.fromkeys(("stream-K", "mma.sync"), SKY),
    **dict.fromkeys(("cp.async stages", "short rows", "small tiles"), ORANGE),
    "8 slices": GREEN,
    "unswizzled": RED,
    "8 slices, 3 parts": INDIGO,
    "Python": GREY,
    **dict.fromkeys(("Numba", "CPU triple loop"), "#8C510A"),
    "NumPy": ORANGE,
}


def colours(names: list[str]) -> dict[str, str]:
    """A colour for each name: its own throughout the course, or else one that is still free."""
    chosen = {name: _KERNEL_COLOURS[name] for name in names if name in _KERNEL_COLOURS}
    palette = (PINK, WINE, OLIVE, SKY, INDIGO, RED, ORANGE, GREEN, BLUE, GREY)
    for name in names:
        free = [colour for colour in palette if colour not in chosen.values()]
        chosen.setdefault(
            name, free[0] if free else palette[zlib.crc32(name.encode()) % len(palette)]
        )
    return chosen


def bar_style(colour: str, is_predicted: bool) -> dict[str, Any]:
    """A real time is solid, and a prediction is hollow and hatched."""
    if is_predicted:
        return {"facecolor": "white", "edgecolor": colour, "hatch": "////", "linestyle": "--"}
    return {"color": colour}


def plain_numbers() -> FuncFormatter:
    """Ticks such as 0.01 and 50,000, on any scale."""
    return FuncFormatter(lambda value, _: f"{value:,.9f}".rstrip("0").rstrip("."))


def literal(text: str) -> str:
    """Text that Matplotlib will not take for mathematics."""
    return text.replace("$", r"\$")


def description(figure: Figure) -> str:
    """Its titles as sentences, for a reader who cannot see it."""
    titles = [figure.get_suptitle()]
    titles += [axes.get_title(side) for axes in figure.axes for side in ("left", "center")]
    plain = (" ".join(title.replace(r"\$", "$").split()).rstrip(".") for title in titles)
    return ". ".join(dict.fromkeys(filter(None, plain)))


def png_of(figure: Figure) -> bytes:
    file, about = io.BytesIO(), {"Software": None, "Description": description(figure)}
    figure.savefig(file, format="png", metadata=about)
    return file.getvalue()


class Canvas(Figure):
    """A Matplotlib figure that shows itself, on white so that it is legible on any theme."""

    def __init__(self, width: float, height: float, about: str, varies: bool = False) -> None:
        super().__init__(figsize=(width, height), dpi=100, facecolor="white", layout="constrained")
        self._about, self._varies = about, varies

    def headline(self, title: str) -> None:
        self.suptitle(literal(title), x=0.01, ha="left", fontsize=12, weight="bold", color=INK)

    def footnote(self, lines: Sequence[str], is_alarming: bool) -> None:
        """Add some lines under the plot, which keeps its size."""
        if lines:
            letters = int(self.get_figwidth() * _LETTERS_AN_INCH)
            text = "\n".join(
                textwrap.fill(line, letters, subsequent_indent="    ") for line in lines
            )
            colour = WINE if is_alarming else INK
            self.supxlabel(literal(text), x=0.01, ha="left", fontsize=9.5, color=colour)
            self.set_figheight(self.get_figheight() + _INCHES_A_LINE * (text.count("\n") + 1))

    def png(self) -> bytes:
        return png_of(self)

    def __repr__(self) -> str:
        return f"<Figure: {self._about}>"

    def _repr_html_(self) -> None:
        return None

    def _repr_mimebundle_(self, **_: Any) -> tuple[Bundle, Bundle]:
        return {"text/plain": repr(self), "image/png": self.png()}, dict(
            NOT_COMPARED
        ) if self._varies else {}


def chart(axes: Axes, origin: str, x_label: str, y_label: str) -> None:
    """Dress the axes of a plot, with a line that says where its numbers come from."""
    axes.set_title(literal(origin), loc="left", fontsize=9, color=GREY)
    axes.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color=PALE)
