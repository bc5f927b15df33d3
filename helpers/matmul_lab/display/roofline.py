"""A GPU's two ceilings, and the roofline that they make."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .notebook import Bundle, Shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Ceilings:
    gb_per_s: float  # bytes read and written by a large copy
    gflop_per_s: float  # float32 fused multiply-adds, counted as two
    origin: str

    def __repr__(self) -> str:
        return (
            f"memory     {self.gb_per_s:>8,.0f} GB/s\n"
            f"arithmetic {self.gflop_per_s:>8,.0f} GFLOP/s\n"
            f"({self.origin})"
        )

    def _repr_mimebundle_(self, **_: Any) -> Bundle:
        return Shown(repr(self), summary="<Ceilings>")._repr_mimebundle_()

    def plot(self, kernels: Mapping[str, tuple[float, float | None]] | None = None) -> "Figure":
        """The roofline, with a point for each kernel: its operations per byte, and its GFLOP/s."""
        from matplotlib.ticker import LogLocator

        from .canvas import GREY, INK, Canvas, chart, colours, literal

        points = {name: (x, y) for name, (x, y) in (kernels or {}).items() if y}
        canvas = Canvas(8, 4.6, "the roofline", varies=True)
        axes, ridge = canvas.subplots(), self.gflop_per_s / self.gb_per_s
        across = np.array([1 / 8, ridge, 256])
        axes.loglog(across, np.minimum(across * self.gb_per_s, self.gflop_per_s), color=INK)
        axes.text(
            240,
            self.gflop_per_s * 0.8,
            f"arithmetic: {self.gflop_per_s:,.0f} GFLOP/s",
            ha="right",
            va="top",
        )
        axes.text(0.7, 0.6 * self.gb_per_s, f"memory: {self.gb_per_s:,.0f} GB/s", va="top")
        for (name, (x, y)), colour in zip(
            points.items(), colours(list(points)).values(), strict=True
        ):
            axes.plot([x, x], [y, min(x * self.gb_per_s, self.gflop_per_s)], ":", color=GREY)
            axes.plot(x, y, "o", color=colour, markersize=8)
            axes.annotate(
                literal(name),
                (x, y),
                (8, -4),
                textcoords="offset points",
                color=colour,
                weight="bold",
            )
        ticks = [0.25, 1, 4, 16, 64, 256]
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.minorticks_off()
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:,.0f}")
        origin = self.origin[0].upper() + self.origin[1:]
        chart(axes, origin, "operations per byte loaded (FLOP/B)", "speed (GFLOP/s)")
        canvas.headline(
            f"Below {ridge:.0f} operations per byte, memory cannot keep the arithmetic busy"
        )
        return canvas
