"""Parse the text of a PTX module into functions, symbols and instructions."""

import functools
import math
import re
import struct
import zlib
from dataclasses import dataclass, field
from pathlib import PureWindowsPath

from . import opcodes
from .instruction import Address, Immediate, Instruction, Operand, Register
from .opcodes import Role

_STATEMENT = re.compile(
    r"\s*(?:(?P<loc>\.loc\s[^\n]*)|(?P<brace>[{}])|(?P<label>[\w$]+)\s*:(?!:)|(?P<text>[^;]*);)"
)
_FUNCTION = re.compile(r"\.(?:entry|func)\s*(\([^)]*\))?\s*([\w$]+)\s*(\([^)]*\))?([^{;]*)([{;])")
_PARAMETER = re.compile(r"([\w$]+)(?:\[(\d+)\])?\s*[,)]")  # a struct has its size in brackets
_VARIABLE = re.compile(
    r"(\.extern\s+)?\.(global|const|shared|local)\s+(?:\.attribute\S+\s+)?(?:\.align\s+(\d+)\s+)?"
    r"\.[a-z](\d+)\s+([\w$]+)((?:\[\d*\])*)\s*(?:=\s*([^;]*))?;"
)
_INSTRUCTION = re.compile(r"(?:@(\S+)\s+)?([\w.:]+)\s*(.*)", re.S)
_OPERAND = re.compile(r"\{[^}]*\}|\([^)]*\)|\[[^\]]*\]|[^,\s]+(?:\s*\|\s*[^,\s]+)?")
# A tensor map's address is followed by the coordinates of a box.
_ADDRESS = re.compile(r"\[\s*([^+,\s]+)\s*(?:\+\s*(-?\w+))?\s*(?:,([^\]]*))?\]")


@dataclass(frozen=True)
class Symbol:
    """A variable in memory. Dynamic shared memory is an external symbol."""

    name: str
    space: str
    size: int
    align: int = 1
    is_external: bool = False
    itemsize: int = 1
    initial: tuple[str, ...] = ()


class Function:
    """A module may hold hundreds of a library's functions, so a body is parsed when wanted."""

    def __init__(self, head: re.Match[str], files: set[str]) -> None:
        self._head, self._files = head, files
        returns, _, parameters, directives, _ = head.groups("")
        # With the size of each that is a struct, and otherwise 0
        self.parameters = {name: int(size or 0) for name, size in _PARAMETER.findall(parameters)}
        self.returns = [name for name, _ in _PARAMETER.findall(returns)]
        self.most_threads = math.prod(_extent("maxntid|reqntid", directives) or [1024])
        x, y, z, *_ = *_extent("reqnctapercluster", directives), 1, 1, 1
        self.cluster = x, y, z  # its blocks along each axis

    @functools.cached_property
    def body(self) -> list[Instruction]:
        return _body(self._head.string, self._head.end(), self._files)


def _extent(directive: str, text: str) -> list[int]:
    found = re.search(rf"\.(?:{directive})\s+([\d, ]+)", text)
    return [int(size) for size in found[1].split(",")] if found else []


@dataclass(frozen=True)
class ParsedModule:
    functions: dict[str, Function]
    symbols: dict[str, Symbol]
    pointed_to: list[str]  # the functions whose addresses are taken


@dataclass
class _Scope:
    """What is declared between two braces."""

    start: int  # the number of its first instruction
    types: dict[str, str] = field(default_factory=dict)  # `%r<9>` declares a family, `%r<`
    labels: set[str] = field(default_factory=set)

    def declare(self, text: str) -> None:
        declared = re.findall(r"\.(\w+)", text)[-1] if text.startswith(".reg") else "param"
        for name in re.findall(r"[\s,]([%A-Za-z_$][\w$]*<?)", text):
            self.types[name] = declared

    def type_of(self, name: str) -> str:
        return self.types.get(name) or self.types.get(name.rstrip("0123456789") + "<", "")

    def privatize(self, instruction: Instruction, suffix: str) -> Instruction:
        """An inner scope's names are its own."""
        target = instruction.target + suffix * (instruction.target in self.labels)
        return instruction.renamed(lambda r: r.name + suffix * bool(self.type_of(r.name)), target)


def function_address(name: str) -> Immediate:
    """A number to stand for it, which is the same in both builds and leads to no memory."""
    return Immediate(zlib.crc32(name.encode()) | 1)


def immediate(text: str, kind: str) -> Immediate:
    """A constant such as `-1`, `0xff`, or `0f3F800000` for the float with those bits."""
    if text[:2].lower() in ("0f", "0d"):
        return Immediate(int(text[2:], 16))
    if "." in text:
        bits = struct.pack("<d" if kind == "f64" else "<f", float(text))
        return Immediate(int.from_bytes(bits, "little"))
    return Immediate(int(text.rstrip("U"), 0))


def _instruction(text: str, line: int, scopes: list[_Scope]) -> Instruction:
    guard, name, rest = _INSTRUCTION.findall(text)[0]
    op, mods = opcodes.split(name)

    def register(word: str) -> Register:
        name = word.lstrip("!")
        declared = next(filter(None, (scope.type_of(name) for scope in reversed(scopes))), "")
        return Register(name, declared, is_negated=word[0] == "!")

    def operand(word: str) -> Operand:
        return immediate(word, "".join(mods[-1:])) if word[0] in "-0123456789" else register(word)

    groups, addresses = [], []
    written = _OPERAND.findall(rest)
    for group in written:
        if address := _ADDRESS.fullmatch(group):
            addresses.append(Address(operand(address[1]), int(address[2] or "0", 0)))
        if words := address[3] if address else group:
            groups.append(re.findall(r"[^\s,|(){}\[\]]+", words))
    row = opcodes.OPCODES.get(op, opcodes.UNKNOWN)
    has_results = written[0].startswith("(") if row.role is Role.CALL else row.has_results
    results = tuple(map(register, groups.pop(0))) if has_results and groups else ()
    target = groups.pop(0)[0] if row.role in (Role.JUMP, Role.CALL) else ""
    if row.role is Role.CALL and register(target).type:  # a pointer, whose prototype comes last
        groups, target = [[target], *groups[:-1]], ""
    args = tuple(operand(word) for group in groups for word in group)
    condition = register(guard) if guard else None
    return Instruction(op, mods, results, args, tuple(addresses), condition, target, line)


def _source_line(directive: str, files: set[str], previous: int) -> int:
    """The learner's line in a `.loc`. Code from a header counts for the line that called it."""
    for file, line in re.findall(r"(?:\.loc|inlined_at)\s+(\d+)\s+(\d+)", directive):
        if file in files and int(line):
            return int(line)
    return previous


def _body(text: str, position: int, files: set[str]) -> list[Instruction]:
    """The instructions from `position` up to the function's closing brace."""
    body: list[Instruction] = []
    scopes, line = [_Scope(0)], 0
    while scopes and (found := _STATEMENT.match(text, position)):
        position = found.end()
        if found["loc"]:
            line = _source_line(found["loc"], files, line)
        elif found["brace"] == "{":
            scopes.append(_Scope(len(body)))
        elif found["brace"]:
            scope = scopes.pop()
            if scopes and (scope.types or scope.labels):
                inside = body[scope.start :]
                body[scope.start :] = [scope.privatize(i, f"#{position}") for i in inside]
        elif found["label"]:
            scopes[-1].labels.add(found["label"])
            body.append(Instruction("label", target=found["label"], line=line))
        elif found["text"].startswith((".reg", ".param")):
            scopes[-1].declare(found["text"])
        elif found["text"].strip() and not found["text"].startswith("."):
            body.append(_instruction(found["text"], line, scopes))
    return body


def _symbol(found: re.Match[str]) -> Symbol:
    external, space, align, bits, name, axes, initial = found.groups()
    itemsize = int(bits) // 8
    size = itemsize * math.prod(int(axis or 0) for axis in re.findall(r"\[(\d*)\]", axes))
    values = tuple(re.findall(r"[^\s,{}]+", initial or ""))
    return Symbol(name, space, size, int(align or itemsize), bool(external), itemsize, values)


def _code(text: str) -> str:
    """The text without its debug sections and comments. A comment that starts `//@` is code."""
    return re.sub(r"//[^\n]*", "", text.partition("\t.section")[0].replace("//@", ""))


def symbols(text: str) -> dict[str, Symbol]:
    return {symbol.name: symbol for symbol in map(_symbol, _VARIABLE.finditer(_code(text)))}


@functools.lru_cache(maxsize=4)  # the kernels of one module are loaded in turn
def parse(text: str, source_file: str) -> ParsedModule:
    """Parse a module. Line numbers are kept for `source_file` alone."""
    files = {
        number
        for number, path in re.findall(r'\.file\s+(\d+)\s+"([^"]*)"', text)
        if PureWindowsPath(path).name == PureWindowsPath(source_file).name
    }
    code, variables = _code(text), symbols(text)
    functions = {f[2]: Function(f, files) for f in _FUNCTION.finditer(code) if f[5] == "{"}
    mentioned = re.findall(r"mov\.\w64\s+\S+\s+([A-Za-z_$][\w$]*);", code)
    mentioned += [value for symbol in variables.values() for value in symbol.initial]
    pointed_to = [name for name in dict.fromkeys(mentioned) if name in functions]
    return ParsedModule(functions, variables, pointed_to)
