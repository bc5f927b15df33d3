"""A GPU's two ceilings, and the roofline that they make."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .showing import Showable, as_figure
from .timings import Timing, gpu_of, is_same_gpu

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Ceilings(Showable):
    gb_per_s: float  # bytes read and written by a large copy
    gflop_per_s: float  # float32 fused multiply-adds, counted as two
    origin: str

    def plot(
        self,
        kernels: Mapping[str, tuple[float | None, Timing | float | None]] | None = None,
        title: str | None = None,
    ) -> "Figure":
        """The roofline, with a point for each kernel: its operations per byte, and its GFLOP/s.

        A kernel whose operations per byte are None is drawn as a level line. In place of its
        GFLOP/s give its row of a benchmark, and a prediction is drawn as one.
        """
        points, predicted, left_out = {}, set(), {}
        for name, (x, y) in (kernels or {}).items():
            if isinstance(y, Timing) and (why := self._objection(y)):
                left_out[name] = why
            elif rate := y.rate if isinstance(y, Timing) else y:
                points[name] = (x, rate)
                if isinstance(y, Timing) and y.is_predicted:
                    predicted.add(name)
        return as_figure(self, kernels=points, predicted=predicted, left_out=left_out, title=title)

    def _objection(self, row: Timing) -> str:
        """Why a row does not belong under these ceilings, if it does not."""
        if not row.seconds:
            return f"it has no time ({row.origin})"
        if row.is_outdated:
            return "its time is an earlier version's. Run its benchmark again"
        if row.gpu and not is_same_gpu(row.gpu, gpu_of(self.origin)):
            return f"its time is {row.origin}, which is another GPU"
        return ""
