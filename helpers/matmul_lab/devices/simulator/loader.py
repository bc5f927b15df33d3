"""Turn a kernel's PTX into something that the machine can run."""

import re
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from ...compiler.program import Ptx, Variable
from . import accesses, arithmetic, bundles, flow, fragments, printf, warps
from .checks import indices, undefined
from .flow import BasicBlock
from .inline import flatten, refuse, slot
from .machine import Batch, Step, Steps
from .ptx import Instruction, Symbol, parse
from .unrolling import unroll
from .values import reader

BUILT_INS = {f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"}
BUILT_INS |= {"%laneid", "%warpid", "%dynamic_smem_size", "WARP_SZ"}
BUILT_INS |= {f"%lanemask_{name}" for name in ("eq", "lt", "le", "gt", "ge")}


def _nothing(each: Instruction) -> Step:
    return lambda batch: None


_BUILDERS: dict[str, Callable[[Instruction], Step]] = {
    "ld": accesses.load,
    "ldu": accesses.load,
    "recall": accesses.recall,
    "bundle": bundles.multiply_add,
    "st": accesses.store,
    "atom": accesses.atomic,
    "red": accesses.atomic,
    "cvta": accesses.convert_address,
    "isspacep": accesses.test_space,
    "shfl": warps.shuffle,
    "vote": warps.vote,
    "activemask": warps.active_mask,
    "member": warps.require_membership,
    "syncwarp": warps.sync,
    "wmma": fragments.wmma,
    "poll": warps.poll,
    "printf": printf.printf,
    "index": indices.check,
    "shadow": undefined.shadow,
    **dict.fromkeys(("membar", "fence", "prefetch", "nanosleep"), _nothing),
}


@dataclass(frozen=True, eq=False)
class Executable:
    """A kernel, ready to run."""

    blocks: list[BasicBlock]
    steps: Steps
    parameters: list[str]  # the register that holds each
    symbols: list[Symbol]  # those that it uses
    variables: dict[str, Variable]  # by symbol
    most_threads: int
    is_checking: bool

    @property
    def instructions(self) -> Iterator[Instruction]:
        return (each for block in self.blocks for each in block.instructions)


def _compute(each: Instruction) -> Step:
    function, types = arithmetic.meaning(each)
    readers = [reader(arg, dtype) for arg, dtype in zip(each.args, types, strict=True)]

    def one_result(batch: Batch) -> None:
        batch.write(each.results[0], function(*[read(batch.registers) for read in readers]))

    def from_two(batch: Batch) -> None:  # the commonest case, spelt out for speed
        registers = batch.registers
        batch.write(each.results[0], function(readers[0](registers), readers[1](registers)))

    def several_results(batch: Batch) -> None:
        values = function(*[read(batch.registers) for read in readers])
        batch.write_all(each.results, values)

    if len(each.results) > 1:
        return several_results
    return from_two if len(readers) == 2 else one_result


def _steps(block: BasicBlock) -> list[tuple[Step, tuple[str, ...]]]:
    """A function for each instruction, with the registers whose arrays can be freed after it."""
    needed, steps = {*flow.live_after(block), *block.ending.reads}, []
    for each in reversed(list(bundles.bundle(block.body, needed))):
        dying = tuple(name for name in (*each.results, *each.reads) if name not in needed)
        unused = each.op == "atom" and needed.isdisjoint(each.results)
        needed.difference_update(each.results)
        needed.update(each.reads)
        steps.append((_step(replace(each, results=()) if unused else each), dying))
    return steps[::-1]


def _step(each: Instruction) -> Step:
    try:
        return _BUILDERS.get(each.op, _compute)(each)
    except (KeyError, IndexError, ValueError):
        raise refuse(f"the instruction `{each.name}`", each.line) from None


def _split_frames(
    code: list[Instruction], symbols: dict[str, Symbol], variables: list[Variable]
) -> Iterator[Instruction]:
    """Give each local variable a symbol, and so a region, of its own.

    A function keeps them side by side in one frame, where running off one would land in the next.
    """
    frames: dict[str, str] = {}  # the frame that a stack pointer register points at
    for each in code:
        base = each.args[0] if each.args else ""
        if each.op in ("mov", "cvta") and each.results[0].startswith("%SP"):
            frames[each.results[0]] = frames.get(base, base)
        elif base in frames and (each.op in ("ld", "st") or each.args[-1].isdigit()):
            offset = each.offset if each.op in ("ld", "st") else int(each.args[1])
            for variable in variables:
                name, inside = _own_symbol(variable), offset - variable.offset
                if variable.symbol == frames[base] and 0 <= inside < symbols[name].size:
                    rest = (str(inside),) if each.op == "add" else each.args[1:]
                    each = replace(each, args=(name, *rest), offset=inside * (each.op != "add"))
                    break
        yield each


def _own_symbol(variable: Variable) -> str:
    in_frame = variable.symbol.startswith("__local_depot")
    return f"{variable.symbol}:{variable.offset}" if in_frame else variable.symbol


def _load(ptx: Ptx, checking: bool, unrolled: bool) -> Executable:
    module = parse(ptx.text, ptx.file)
    entry, symbols = module.functions[ptx.entry], dict(module.symbols)
    code, names = flatten(module, ptx.entry, ptx.registers)
    variables = {_own_symbol(v): v for v in ptx.variables if v.symbol in symbols}
    for name, variable in variables.items():
        if name != variable.symbol:
            symbols[name] = replace(symbols[variable.symbol], name=name, size=variable.size)
    code = list(_split_frames(code, symbols, list(variables.values())))

    parameters = [slot(name) for name in entry.parameters]
    given = BUILT_INS.union(symbols, parameters)
    written = {name for each in code for name in each.results}
    for each in code:  # in the source's order, so that the first thing refused is the first written
        if each.op not in (*flow.ENDINGS, "label"):
            _step(each)
        for name in set(each.reads) - given - written:
            if not re.match(r"%(p|rs|r|rd|f|fd|h|hh)\d+@|[^+]*#[^+]*$|retval.*\+0$", name):
                raise refuse(f"code that uses `{re.split('[@#+]', name)[0]}`", each.line)
    if checking:
        code = indices.instrument(code, variables)
        code = undefined.instrument(code, flow.arrange(code)[0].live - given, names)
    if unrolled:
        code = unroll(code, symbols, given)
    blocks = flow.arrange(code)
    used = [symbol for name, symbol in symbols.items() if name in blocks[0].live]
    steps = {block: _steps(block) for block in blocks}
    return Executable(blocks, steps, parameters, used, variables, entry.most_threads, checking)


_loaded: weakref.WeakKeyDictionary[Ptx, dict[bool, Executable]] = weakref.WeakKeyDictionary()


def load(ptx: Ptx, checking: bool = False, unrolled: bool = False) -> Executable:
    """Load a build. Raises Unsupported, with a name and a line, for what cannot be run."""
    forms = _loaded.setdefault(ptx, {})
    if unrolled not in forms:
        forms[unrolled] = _load(ptx, checking, unrolled)
    return forms[unrolled]
