"""A GPU's two ceilings, and the roofline that they make."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..display.notebook import Bundle, Shown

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

    def plot(
        self,
        kernels: Mapping[str, tuple[float | None, float | None]] | None = None,
        title: str | None = None,
    ) -> "Figure":
        """The roofline, with a point for each kernel: its operations per byte, and its GFLOP/s.

        A kernel whose operations per byte are None is drawn as a level line.
        """
        from ..display.ladders import plot_roofline

        points = {name: (x, y) for name, (x, y) in (kernels or {}).items() if y}
        return plot_roofline(self, points, title)
