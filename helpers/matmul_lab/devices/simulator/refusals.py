"""What the simulator says of code that it cannot run, in the words of the source."""

from ...errors import Unsupported

_GRID_BARRIER = "a grid-wide barrier, which needs a cooperative launch; launch two kernels instead"
_RECOGNISED = {  # by how the name of an instruction, a function or a built-in register starts
    "cudaCG": _GRID_BARRIER,
    "%envreg": _GRID_BARRIER,
    "cudaLaunchDevice": "a launch from inside a kernel (dynamic parallelism)",
    "cudaGetParameterBuffer": "a launch from inside a kernel (dynamic parallelism)",
    "__cudaCDP": "a launch from inside a kernel (dynamic parallelism)",
    "mbarrier": "an asynchronous barrier (`mbarrier`, as in cuda::barrier)",
    "tex.": "a texture fetch",
    "tld4": "a texture fetch",
    "suld": "a surface load",
    "sust": "a surface store",
}


def refuse(what: str, line: int) -> Unsupported:
    return Unsupported(f"line {line}: the simulator cannot run {what}.")


def refuse_name(name: str, otherwise: str, line: int) -> Unsupported:
    """The refusal of a name of PTX, which a learner may never have written."""
    known = (what for start, what in _RECOGNISED.items() if name.startswith(start))
    return refuse(next(known, otherwise), line)
