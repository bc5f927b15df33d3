"""Turn the compiler's log into messages that point at the learner's own lines."""

import re
from collections.abc import Collection

from .toolchain import FILE

_MESSAGE = re.compile(
    rf"^\S*{re.escape(FILE)}\((\d+)\): (?:catastrophic )?(error|warning)[^:]*: (.*)",
    re.M,
)
_MOST = 4  # later errors mostly follow from the first
_BUILT_IN = ("threadIdx", "blockIdx", "blockDim", "gridDim", "__syncthreads", "atomicAdd")


def _hint(message: str, host_names: Collection[str]) -> str:
    if undefined := re.match(r'identifier "(\w+)" is undefined', message):
        name = undefined[1]
        if name in host_names:
            return (
                f"`{name}` exists only on the host. Mark a function `__device__`; "
                "make a variable `constexpr`, or pass it as an argument."
            )
        for built_in in _BUILT_IN:
            if name.lower().strip("_") == built_in.lower().strip("_"):
                return f"Did you mean `{built_in}`?"
    if message.startswith('expected a ";"'):
        return "The semicolon may be missing from the end of the line before."
    return ""


def explain(log: str, source: str, severity: str, host_names: Collection[str] = ()) -> str:
    """The errors or the warnings of a log, each with its line of source."""
    lines = source.split("\n")
    parts = []
    for number, level, message in _MESSAGE.findall(log):
        if level != severity:
            continue
        code = lines[int(number) - 1].strip() if 0 < int(number) <= len(lines) else ""
        quoted = f"{number:>5} | {code}" if code else ""
        part = [f"line {number}: {message}", quoted, _hint(message, host_names)]
        parts.append("\n".join(filter(None, part)))
    if len(parts) > _MOST:
        parts[_MOST:] = [f"and {len(parts) - _MOST} more."]
    if parts or severity != "error":
        return "\n".join(parts)
    if too_much := re.search(r"too much shared data \((0x\w+) bytes, (0x\w+) max", log):
        used, most = (int(size, 16) for size in too_much.groups())
        return (
            f"a kernel declares {used:,} bytes of shared memory, and a block may declare "
            f"{most:,}. Use smaller tiles."
        )
    return "\n".join(line for line in log.strip().splitlines() if not line.startswith("ptxas info"))
