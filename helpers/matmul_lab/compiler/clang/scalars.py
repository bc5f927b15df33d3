"""Give a checking build the form of NVRTC's: numbers in named registers, and the rest in memory.

Unoptimised, clang keeps every variable in memory, and optimised, it keeps no faults. So each load
and store of a plain variable becomes inline PTX, which copies from or to a register of its own.
"""

import itertools
import re
from collections import Counter

from ..dwarf import HOLDS
from .ir import ALLOCA, SCALAR_BYTES, each_function, place_of

# For each type of IR: the register's type, and the letter that inline PTX has for it.
_REGISTERS = {"i1": ("pred", "b"), "i8": ("b16", "c"), "i16": ("b16", "h")}
_REGISTERS |= dict.fromkeys(("i32", "float"), ("b32", "r"))
_REGISTERS |= dict.fromkeys(("i64", "double", "ptr"), ("b64", "l"))
_NAME = re.compile(r"%[\w.]+")
_LOAD = re.compile(r"^  (%[\w.]+) = load (\w+), ptr (%[\w.]+),.*$", re.M)
_STORE = re.compile(r"^  store (\w+) (.*), ptr (%[\w.]+), align.*$", re.M)
_DESCRIBED = re.compile(r"^ +#dbg_declare\(ptr (%[\w.]+), (!\d+),.*$", re.M)
_VARIABLE = re.compile(r'^(!\d+) = !DILocalVariable\(name: "(\w+)"', re.M)


def _plain_variables(function: str) -> dict[str, str]:
    """The type of each variable that is only ever loaded and stored whole."""
    types = {name: type_ for name, type_ in ALLOCA.findall(function) if type_ in SCALAR_BYTES}
    accesses = [(name, type_) for _, type_, name in _LOAD.findall(function)]
    accesses += [(name, type_) for type_, _, name in _STORE.findall(function)]
    whole = Counter(
        n for n, type_ in accesses if n in types and _REGISTERS.get(type_) == _REGISTERS[types[n]]
    )
    mentions = Counter(_NAME.findall(_DESCRIBED.sub("", function)))
    return {name: type_ for name, type_ in types.items() if mentions[name] == whole[name] + 1}


class _Module:
    def __init__(self, ir: str) -> None:
        self._names, self._serial = dict(_VARIABLE.findall(ir)), itertools.count()

    def function(self, text: str) -> str:
        types = _plain_variables(text)
        registers = {name: f"%__v{next(self._serial)}" for name in types}
        is_ours = "__lab_" in text.partition("\n")[0]
        names = {name: self._names.get(entry) for name, entry in _DESCRIBED.findall(text)}
        described = Counter(name for name, _ in _DESCRIBED.findall(text))
        # `auto [a, b] = pair` describes one struct as several variables, and it is copied whole.
        text = _DESCRIBED.sub(lambda found: found[0] if described[found[1]] == 1 else "", text)
        in_memory = {name for name, _ in ALLOCA.findall(text)} - types.keys()

        def load(found: re.Match[str]) -> str:
            result, type_, name = found.groups()
            if name not in types:
                return found[0]
            kind, letter = _REGISTERS[type_]
            move = f'"mov.{kind} $0, {registers[name]};", "={letter}"()'
            return f"  {result} = call {type_} asm sideeffect {move}{place_of(found[0])}"

        def store(found: re.Match[str]) -> str:
            type_, value, name = found.groups()
            if name not in types:
                return found[0]
            kind, letter = _REGISTERS[type_]
            move = f'"mov.{kind} {registers[name]}, $0;", "{letter}"({type_} {value})'
            return f"  call void asm sideeffect {move}{place_of(found[0])}"

        def declare(found: re.Match[str]) -> str:
            if (name := found[1]) in types:
                note = f" {HOLDS}{names[name]}" if names.get(name) and not is_ours else ""
                declaration = f".reg .{_REGISTERS[found[2]][0]} {registers[name]};{note}"
                return f'{found[0]}\n  call void asm sideeffect "{declaration}", ""()'
            # Or a constant index that is out of range would be taken for the next variable's.
            hidden = f'  {_own(name)} = call ptr asm "mov.b64 $0, $1;", "=l,l"(ptr {name})'
            return f"{found[0]}\n{hidden}"

        def by_own_pointer(line: str) -> str:
            if ALLOCA.match(line) or _DESCRIBED.match(line):
                return line
            return _NAME.sub(lambda used: _own(used[0]) if used[0] in in_memory else used[0], line)

        text = _STORE.sub(store, _LOAD.sub(load, text))
        return ALLOCA.sub(declare, "\n".join(map(by_own_pointer, text.split("\n"))))


def _own(variable: str) -> str:
    return f"%lab.own.{variable[1:]}"


def in_registers(ir: str) -> str:
    return each_function(ir, _Module(ir).function)
