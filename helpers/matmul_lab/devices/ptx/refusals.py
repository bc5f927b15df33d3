"""What the simulator says of code that it cannot run, in the words of the source."""

from ...errors import Unsupported

_RECOGNISED = {  # by how the name of an instruction, a function or a built-in register starts
    "cudaCG": "this form of grid-wide barrier; use CUDA C++'s this_grid().sync(), or two launches",
    "cudaLaunchDevice": "a launch from inside a kernel (dynamic parallelism)",
    "cudaGetParameterBuffer": "a launch from inside a kernel (dynamic parallelism)",
    "__cudaCDP": "a launch from inside a kernel (dynamic parallelism)",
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
