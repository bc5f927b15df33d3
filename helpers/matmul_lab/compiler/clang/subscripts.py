"""Keep the arithmetic of `tile[y][x + 1]` in a form from which the simulator can read each index.

Even unoptimised, clang regroups it. So in a checking build it is written as inline PTX.
"""

import re

_SUBSCRIPT = re.compile(
    r"^  (%arrayidx\d*) = getelementptr (?:inbounds |nuw )*\[\d+ x (.*)\], ptr (.*), i64 0, "
    r"i64 ([^,\n]*)(, !dbg !\d+)?$",
    re.M,
)
_STEP = re.compile(r"(?<=add\.s64 )(%rd\d+), (%rd\d+), %__step")
_COPY = re.compile(r"\s*mov\.b64\s+(%rd\d+), (%rd\d+);")


def _as_ptx(found: re.Match[str]) -> str:
    result, element, array, index, place = found.groups("")
    size = f"ptrtoint (ptr getelementptr ({element}, ptr null, i32 1) to i64)"
    code = "{ .reg .b64 %__step; mul.lo.s64 %__step, $2, $3; add.s64 $0, $1, %__step; }"
    constraints = "=l,l,l,n" if index.startswith("%") else "=l,l,n,n"
    operands = f"ptr {array}, i64 {index}, i64 {size}"
    return f'  {result} = call ptr asm "{code}", "{constraints}"({operands}){place}'


def spelt_out(ir: str) -> str:
    """Each subscript as one product and one sum, in inline PTX. `chained` must follow."""
    return _SUBSCRIPT.sub(_as_ptx, ir)


def chained(ptx: str) -> str:
    """Let each of those sums start from the last, not from the copy that inline PTX is given."""
    lines, originals = [], dict[str, str]()
    for line in ptx.split("\n"):
        if copy := _COPY.match(line):
            originals[copy[1]] = copy[2]
        elif step := _STEP.search(line):
            line = line.replace(step[0], f"{step[1]}, {originals.get(step[2], step[2])}, %__step")
        elif line == "}":
            originals.clear()
        lines.append(line)
    return "\n".join(lines)
