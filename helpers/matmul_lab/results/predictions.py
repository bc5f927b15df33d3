"""The result of a prediction: a time, and the demands on each resource that lead to it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..errors import Index3, InputError
from .showing import Showable, Word, warn_of
from .versions import Version, outdated


class Resource(Word):
    """What a launch can run short of."""

    ISSUE = "instruction issue"
    FLOAT32 = "float32 arithmetic"
    INTEGER = "integer arithmetic"
    FLOAT64 = "float64 arithmetic"
    SPECIAL = "special functions"  # and conversions, which share their pipe
    TENSOR = "tensor cores"
    L1 = "L1 and shared memory"
    SPILLS = "spills to local memory"
    L2 = "L2 cache"
    DRAM = "DRAM"
    ATOMICS = "atomics"
    BLOCK_STARTS = "starting blocks"
    LATENCY = "latency"
    LAUNCH = "launch overhead"


@dataclass(frozen=True)
class Demand:
    """What a launch asks of one resource, and how long that alone would take."""

    resource: Resource
    amount: float
    unit: str  # such as "wavefronts"
    seconds: float
    lines: Mapping[int, float] = field(default_factory=dict)  # each source line's share, 0 to 1


@dataclass(frozen=True)
class LaunchTime:
    """The prediction for one launch."""

    kernel: str
    source: str
    grid: Index3
    block: Index3
    seconds: float
    demands: tuple[Demand, ...]  # the longest first
    blocks_per_sm: int  # that fit on a multiprocessor at once
    waves: float  # the blocks of the grid, over those that the whole GPU holds at once
    hidden_costs: tuple[str, ...] = ()  # such as float64 in a float32 kernel, each with its cure
    caveats: tuple[str, ...] = ()  # what had to be assumed
    reads_data: bool = False  # whether its path or its addresses depend on what its arrays hold

    @property
    def limited_by(self) -> Resource:
        return self.demands[0].resource


@dataclass(eq=False, repr=False)
class Prediction(Showable):
    """The launches inside `with lab.predict()`, one after another."""

    gpu: str
    launches: list[LaunchTime] = field(default_factory=list)
    # A real time to show beside it, and that time's origin, such as "measured on NVIDIA H100".
    observed: tuple[float, str] | None = None
    doubts: dict[str, str] = field(default_factory=dict)  # why a kernel's result may be wrong
    versions: set[Version] = field(default_factory=set)

    @property
    def origin(self) -> str:
        return f"predicted for {self.gpu}"

    def _require_launches(self) -> None:
        if not self.launches:
            raise InputError("Nothing was launched inside this prediction, so it has no time.")
        warn_of(outdated(self.versions))

    @property
    def seconds(self) -> float:
        self._require_launches()
        return sum(launch.seconds for launch in self.launches)

    @property
    def limited_by(self) -> Resource:
        """The resource that limits the launches which take most of the time."""
        self._require_launches()
        times: defaultdict[Resource, float] = defaultdict(float)
        for launch in self.launches:
            times[launch.limited_by] += launch.seconds
        return max(times, key=times.__getitem__)
