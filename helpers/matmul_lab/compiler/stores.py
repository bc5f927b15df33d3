"""Find the parameters that a kernel may store through, by taint analysis of its PTX.

`const` does not settle it: Numba has none, and an input is often declared without it. The analysis
ignores control flow, so it may name a parameter that no launch stores through.
"""

import re
import weakref
from collections import defaultdict

from .program import Program

_NOT_CODE = re.compile(r"//.*|^\s*\.(?:loc|file)\b.*|^\s*[\w$]+:(?!:)", re.M)
_INSTRUCTION = re.compile(r"[\s{}]*(?:@!?[%\w]+\s+)?([a-z][\w.:]*)\s+(\{[^}]*\}|[^,]*)(.*)", re.S)
_NAME = re.compile(r"%?[A-Za-z_$][\w$]*")
_ADDRESS = re.compile(r"\[[^\]]*\]")
# These take an address, but neither write to it nor hand it on.
_READS = re.compile(r"(ldu?|ldmatrix|prefetchu?|wmma\.load|setp)\.|cp\.async.*shared.*global")
# These may load a pointer that was passed, alone or in a struct.
_LOADS_ARGUMENT = re.compile(r"ld\.param|ld(\.v\d)?\.[bu]64")
_NUMBA_ARRAY_FIELDS = 5  # PTX parameters of an array, before its shape and its strides
_known: weakref.WeakKeyDictionary[Program, frozenset[int]] = weakref.WeakKeyDictionary()


def _body(program: Program) -> tuple[list[str], list[str]]:
    """The names of the kernel's PTX parameters, and its statements."""
    ptx = program.ptx()
    entry = rf"\.entry\s+{re.escape(ptx.entry)}\s*\((.*?)\)[^{{;]*\{{(.*?)(?=\.entry|\.func|\Z)"
    ((head, body),) = re.findall(entry, _NOT_CODE.sub("", ptx.text), re.S)
    return re.findall(r"([\w$]+)(?:\[\d+\])?\s*(?:,|$)", head.strip()), body.split(";")


def _origins_of_stores(statements: list[str]) -> set[str]:
    """The names from which an address that is stored to, or one that escapes, is computed."""
    sources: defaultdict[str, set[str]] = defaultdict(set)
    pending: list[str] = []
    for found in filter(None, map(_INSTRUCTION.fullmatch, statements)):
        opcode, target, rest = found.groups()
        is_memory = _ADDRESS.search(target + rest) or _READS.match(opcode)
        if _LOADS_ARGUMENT.match(opcode) or not is_memory:
            for name in _NAME.findall(target):
                sources[name].update(_NAME.findall(rest))
        elif not _READS.match(opcode):  # a store or an atomic, with the value that it stores
            pending += _NAME.findall(target + rest)
    reached: set[str] = set()
    while pending:
        if (name := pending.pop()) not in reached:
            reached.add(name)
            pending += sources[name]
    return reached


def _analysed(program: Program) -> frozenset[int]:
    if "__CUDA_ARCH__" in program.source:  # then another GPU's code may differ from this PTX
        return frozenset(range(len(program.parameters)))
    names, statements = _body(program)
    reached, found = _origins_of_stores(statements), set()
    for number, parameter in enumerate(program.parameters):
        count = _NUMBA_ARRAY_FIELDS + 2 * parameter.axes if parameter.axes else 1
        ours, names = names[:count], names[count:]
        if ours[_NUMBA_ARRAY_FIELDS - 1 if parameter.axes else 0] in reached:
            found.add(number)
    return frozenset(found)


def stored_through(program: Program) -> frozenset[int]:
    """The positions of those parameters. A struct counts as one, whichever pointer is meant."""
    if program not in _known:
        _known[program] = _analysed(program)
    return _known[program]
