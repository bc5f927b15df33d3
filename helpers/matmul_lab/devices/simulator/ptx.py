"""Parse PTX, NVIDIA's portable assembly language, into plain records.

    @%p1 ld.global.f32 %f2, [%rd4+16];

has the guard `%p1`, the operation `ld`, the modifiers `global` and `f32`, the result `%f2`, the
argument `%rd4` and the offset 16.
"""

import functools
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import PureWindowsPath

_NO_RESULT = {"st", "red", "bra", "ret", "exit", "trap", "membar", "fence", "index", "prefetch"}
_NO_RESULT |= {"nanosleep", "bar", "barrier", "cp", "brkpt"}
_STATEMENT = re.compile(
    r"\s*(?:(?P<loc>\.loc\s[^\n]*)|(?P<brace>[{}])|(?P<label>[\w$]+)\s*:(?!:)|(?P<text>[^;]*);)"
)
_FUNCTION = re.compile(r"\.(?:entry|func)\s*(\([^)]*\))?\s*([\w$]+)\s*(\([^)]*\))?([^{;]*)([{;])")
_VARIABLE = re.compile(
    r"(\.extern\s+)?\.(global|const|shared|local)\s+(?:\.attribute\S+\s+)?(?:\.align\s+(\d+)\s+)?"
    r"\.[a-z](\d+)\s+([\w$]+)((?:\[\d*\])*)\s*(?:=\s*([^;]*))?;"
)


@dataclass(frozen=True, eq=False)
class Instruction:
    """One instruction. A label is kept as the operation `label`."""

    op: str
    mods: tuple[str, ...] = ()
    results: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    offset: int = 0
    guard: str = ""
    target: str = ""  # the label of a branch, or the function of a call
    line: int = 0  # in the learner's source; 0 if the compiler does not say
    caller: int = 0  # the line that called the function that it is in, if any

    @property
    def name(self) -> str:
        return ".".join((self.op, *self.mods))

    @property
    def width(self) -> int:
        """The bytes that a load or a store moves for each thread."""
        return int(self.mods[-1][1:]) // 8 * (len(self.results) or len(self.args) - 1)

    @functools.cached_property
    def reads(self) -> list[str]:
        """The registers whose values it uses."""
        names = (name.lstrip("!") for name in (*self.args, self.guard))
        return [name for name in names if name and not is_number(name)]

    def renamed(self, names: Mapping[str, str]) -> "Instruction":
        def new(name: str) -> str:
            return "!" + new(name[1:]) if name[:1] == "!" else names.get(name, name)

        return replace(
            self,
            results=tuple(map(new, self.results)),
            args=tuple(map(new, self.args)),
            guard=new(self.guard),
            target=new(self.target),
        )


@dataclass(frozen=True)
class Symbol:
    """A variable in memory. Dynamic shared memory is an external symbol."""

    name: str
    space: str
    size: int
    align: int
    is_external: bool
    itemsize: int
    initial: tuple[str, ...]


@dataclass
class Function:
    parameters: list[str]
    returns: list[str]
    most_threads: int
    body: list[Instruction] = field(default_factory=list)


@dataclass(frozen=True)
class Module:
    functions: dict[str, Function]
    symbols: dict[str, Symbol]


def is_number(operand: str) -> bool:
    return operand[0] in "-0123456789"


def _instruction(text: str, line: int) -> Instruction:
    guard, name, rest = re.findall(r"(?s)^(?:@(\S+)\s+)?([\w.:]+)\s*(.*)", text)[0]
    op, *mods = (part.split("::")[0] for part in name.split("."))
    groups = re.findall(r"\{[^}]*\}|\([^)]*\)|\[[^\]]*\]|[^,\s]+", rest)
    operands, offset, target = [], 0, ""
    for group in groups:
        if address := re.fullmatch(r"\[\s*([^+\s]+)\s*(?:\+\s*(-?\w+))?\s*\]", group):
            group, offset = address[1], int(address[2] or "0", 0)
        operands.append(tuple(re.findall(r"[^\s,|(){}]+", group)))
    has_result = (op not in _NO_RESULT or "red" in mods) and not name.startswith("wmma.store")
    if op == "call":
        has_result = groups[0].startswith("(")
    results = operands.pop(0) if has_result and operands else ()
    if op in ("bra", "call"):
        target = operands.pop(0)[0]
    args = tuple(name for operand in operands for name in operand)
    return Instruction(op, tuple(mods), results, args, offset, guard, target, line)


def _source_line(directive: str, files: set[str], previous: int) -> int:
    """The learner's line in a `.loc`. Code from a header counts for the line that called it."""
    for file, line in re.findall(r"(?:\.loc|inlined_at)\s+(\d+)\s+(\d+)", directive):
        if file in files and int(line):
            return int(line)
    return previous


def _body(text: str, position: int, files: set[str]) -> list[Instruction]:
    """The instructions from `position` up to the function's closing brace."""
    body: list[Instruction] = []
    scopes: list[tuple[int, list[str]]] = [(0, [])]  # where each began, and the names it declares
    line = 0
    while scopes and (found := _STATEMENT.match(text, position)):
        position = found.end()
        if found["loc"]:
            line = _source_line(found["loc"], files, line)
        elif found["brace"] == "{":
            scopes.append((len(body), []))
        elif found["brace"]:
            start, names = scopes.pop()
            if scopes:  # an inner scope's names are its own
                own = {name: f"{name}#{position}" for name in names}
                body[start:] = [instruction.renamed(own) for instruction in body[start:]]
        elif found["label"]:
            scopes[-1][1].append(found["label"])
            body.append(Instruction("label", target=found["label"], line=line))
        elif found["text"].startswith((".reg", ".param")):
            scopes[-1][1].extend(re.findall(r"[\s,]([%A-Za-z_][\w$]*)", found["text"]))
        elif found["text"] and not found["text"].startswith("."):
            body.append(_instruction(found["text"], line))
    return body


def _symbol(found: re.Match[str]) -> Symbol:
    external, space, align, bits, name, axes, initial = found.groups()
    itemsize = int(bits) // 8
    size = itemsize * math.prod(int(axis or 0) for axis in re.findall(r"\[(\d*)\]", axes))
    values = tuple(re.findall(r"[^\s,{}]+", initial or ""))
    return Symbol(name, space, size, int(align or itemsize), bool(external), itemsize, values)


def parse(text: str, source_file: str) -> Module:
    """Parse a module. Line numbers are kept for `source_file` alone."""
    files = {
        number
        for number, path in re.findall(r'\.file\s+(\d+)\s+"([^"]*)"', text)
        if PureWindowsPath(path).name == PureWindowsPath(source_file).name
    }
    text = re.sub(r"//[^\n]*", "", text.partition("\t.section")[0].replace("//@", ""))
    functions = {}
    for found in _FUNCTION.finditer(text):
        returns, name, parameters, directives, ending = found.groups()
        if ending == "{":
            bound = re.search(r"\.(?:max|req)ntid\s+([\d, ]+)", directives)
            functions[name] = Function(
                re.findall(r"([\w$]+)(?:\[\d+\])?\s*[,)]", parameters or ""),
                re.findall(r"([\w$]+)(?:\[\d+\])?\s*\)", returns or ""),
                math.prod(map(int, bound[1].split(","))) if bound else 1024,
                _body(text, found.end(), files),
            )
    return Module(functions, {s.name: s for s in map(_symbol, _VARIABLE.finditer(text))})
