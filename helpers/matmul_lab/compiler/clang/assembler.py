"""Stand in for NVIDIA's assembler: refuse what it would, and report a kernel's needs in its words.

clang passes inline PTX on unread, so this is also how we learn which GPU a source needs.
"""

import re
from collections.abc import Iterator

from . import registers

_MOST_SHARED = 48 * 1024  # bytes that a kernel may declare
_SUPPLIED = ("vprintf", "malloc", "free", "__assertfail")  # by the driver
# The oldest architecture that has each instruction, from the PTX manual.
_NEEDS = {
    "100a": r"tcgen05\.",
    "90a": r"wgmma\.|setmaxnreg\.",
    "90": r"cp\.(reduce\.)?async\.bulk|stmatrix|mapa|elect\.|barrier\.cluster|fence\.proxy\.async"
    r"|mbarrier\.(try_wait|\S*expect_tx)|griddepcontrol|(add|sub|mul)\.\S*bf16|.*%n?cluster",
    "89": r"\S*\.e[45]m[23]",
    "80": r"(min|max)\.\S*(NaN|f16)|cp\.async|mbarrier\.|redux\.|\S*\.(bf16|tf32)"
    r"|w?mma\.\S*\.f64|mma\.\S*m16n8k(16|32)",
}
_FUNCTION = re.compile(
    r"\.(entry|func)\s*(?:\([^)]*\))?\s*([\w$]+)([^{;]*)^\{(.*?)^\}$", re.M | re.S
)
_EXTERNAL = re.compile(r"^\.extern \.func\s*(?:\([^)]*\))?\s*([\w$]+)", re.M)
_VARIABLE = r"(?<!\.extern )\.{}\s+\.align (\d+) \.[a-z](\d+)\s+([\w$]+)(?:\[(\d+)\])?;"


def _bytes(space: str, ptx: str, code: str) -> int:
    """The size of the variables in a space that some code uses."""
    words, end = set(re.findall(r"[\w$]+", code)), 0
    for align, bits, name, count in re.findall(_VARIABLE.format(space), ptx):
        if name in words:
            end += -end % int(align) + int(bits) // 8 * int(count or 1)
    return end


def _kernels(ptx: str) -> Iterator[tuple[str, str, str, str]]:
    """Each kernel's name, heading and body, and the code of all that it reaches."""
    found = _FUNCTION.findall(ptx)
    bodies = {name: body for _, name, _, body in found}
    for kind, name, heading, body in found:
        if kind == "entry":
            reached = [name]
            for caller in reached:  # which grows as calls are found
                reached += bodies.keys() & set(re.findall(r"[\w$]+", bodies[caller])) - {*reached}
            yield name, heading, body, "".join(bodies[function] for function in reached)


def refusal(ptx: str, arch: str) -> str:
    """Why this PTX could not be assembled for `sm_<arch>`, or "" if we know of no reason."""
    for name, _, _, code in _kernels(ptx):
        for needed, instructions in _NEEDS.items():
            has_it = (
                arch == needed if needed.endswith("a") else int(arch.rstrip("a")) >= int(needed)
            )
            start = r"(?:^|[;{])\s*(?:@\S+\s+)?"
            if not has_it and (found := re.search(rf"{start}((?:{instructions})\S*)", code, re.M)):
                return f"Instruction '{found[1]}' requires .target sm_{needed}"
        if (shared := _bytes("shared", ptx, code)) > _MOST_SHARED:
            return f"'{name}' uses too much shared data ({shared:#x} bytes, {_MOST_SHARED:#x} max)"
        for function in _EXTERNAL.findall(ptx):
            if function not in _SUPPLIED and function in code:
                return f"Unresolved extern function '{function}'"
    return ""


def report(ptx: str) -> str:
    """Each kernel's needs. Those of memory are read off, and the registers are estimated."""
    lines = []
    for name, heading, body, code in _kernels(ptx):
        used, spilt = registers.estimate(heading, body)
        frame = _bytes("local", ptx, code) + spilt // 2  # places are used again
        lines += [
            f"Compiling entry function '{name}'",
            f"{frame} bytes stack frame, {spilt} bytes spill stores",
            f"Used {used} registers, {_bytes('shared', ptx, code)} bytes smem",
        ]
    return "\n".join(lines)
