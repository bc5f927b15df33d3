"""Turn a kernel's PTX into something that the scheduler can run."""

import contextlib
import gc
import weakref
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import cast

from ...compiler.program import Ptx, Variable
from ...errors import Unsupported
from ..ptx import flow
from ..ptx.flow import BasicBlock
from ..ptx.inline import flatten, slot
from ..ptx.instruction import Address, Immediate, Instruction, Register, names
from ..ptx.opcodes import Effect, Role
from ..ptx.parser import Symbol, parse
from ..ptx.refusals import refuse_name
from .analyses.faults import indices, sums, swaps, unset, unwritten
from .engine.batch import Step
from .engine.executable import BUILT_INS, FRAME, RESERVED_SHARED, Executable
from .engine.rendezvous import reconverge

# Importing these makes their instructions known.
from .isa import (  # noqa: F401
    async_copies,
    atomics,
    barriers,
    bulk_copies,
    bundles,
    clocks,
    clusters,
    matrices,
    mbarriers,
    printf,
    register_pool,
)
from .unrolling import unroll


def step_of(instruction: Instruction) -> Step:
    with contextlib.suppress(KeyError, IndexError, ValueError):
        if build := instruction.opcode.build:
            return cast(Step, build(instruction))
    name = instruction.name
    raise refuse_name(name, f"the instruction `{name}`", instruction.line)


def steps_of(
    block: BasicBlock, wrap: Callable[[Instruction, Step], Step] | None = None
) -> list[tuple[Step, tuple[str, ...]]]:
    """A function for each instruction, with the registers whose arrays can be freed after it.

    `wrap` may replace each. Then no instructions are bundled, so that it sees every one.
    """
    needed, steps = {*flow.live_after(block), *block.ending.reads}, []
    for instruction in reversed(block.body if wrap else list(bundles.bundle(block.body, needed))):
        writes, reads = instruction.writes, instruction.reads
        dying = tuple(name for name in (*writes, *reads) if name not in needed)
        if instruction.opcode.access == "atomic" and needed.isdisjoint(writes):
            instruction = replace(instruction, results=())
        needed.difference_update(writes)
        needed.update(reads)
        step = step_of(instruction)
        steps.append((wrap(instruction, step) if wrap else step, dying))
    return steps[::-1]


def _own_symbol(variable: Variable) -> str:
    in_frame = variable.symbol.startswith(FRAME)
    return f"{variable.symbol}:{variable.offset}" if in_frame else variable.symbol


def _split_frames(code: list[Instruction], variables: list[Variable]) -> Iterator[Instruction]:
    """Give each local variable a symbol, and so a region, of its own.

    A function keeps them side by side in one frame, where running off one would land in the next.
    """
    frames: dict[str, str] = {}  # the frame that a stack pointer register points at

    def moved(pointer: str, offset: int) -> Address | None:
        for variable in variables:
            inside = offset - variable.offset
            if variable.symbol == frames[pointer] and 0 <= inside < variable.size:
                return Address(Register(_own_symbol(variable)), inside)
        return None

    for instruction in code:
        role, base, args = instruction.role, "".join(instruction.reads[:1]), instruction.args
        if role in (Role.COPY, Role.CAST) and instruction.writes[0].startswith("%SP"):
            frames[instruction.writes[0]] = frames.get(base, base)
        elif (
            base in frames
            and instruction.opcode.access
            and names(instruction.addresses[0][:1]) == [base]
        ):
            if address := moved(base, instruction.addresses[0].offset):
                instruction = replace(instruction, addresses=(address,))
        elif base in frames and role is Role.ADD and isinstance(args[1], Immediate):
            address = moved(base, args[1].value)
            if address:
                instruction = replace(instruction, args=(address.base, Immediate(address.offset)))
        yield instruction


def _require_known(code: list[Instruction], given: Collection[str]) -> None:
    """Refuse the first thing in the source that cannot be run."""
    for instruction in code:
        if instruction.opcode.effect is not Effect.CONTROL and instruction.role is not Role.LABEL:
            step_of(instruction)
        for operand in (*instruction.args, *(address.base for address in instruction.addresses)):
            if isinstance(operand, Register) and not operand.type and operand.name not in given:
                what = f"code that uses `{operand.name}`"
                raise refuse_name(operand.name, what, instruction.line)


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Loading makes a great many objects that last, which the collector would sweep in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@collector_paused()
def _load(ptx: Ptx, checking: bool, unrolled: bool) -> Executable:
    module = parse(ptx.text, ptx.file)
    entry, symbols = module.functions[ptx.entry], dict(module.symbols)
    structs = {name: Symbol(name, "param", size) for name, size in entry.parameters.items() if size}
    symbols |= structs
    code, source_names = flatten(replace(module, symbols=symbols), ptx.entry, ptx.registers)
    variables = {_own_symbol(v): v for v in ptx.variables if v.symbol in symbols}
    for name, variable in variables.items():
        if name != variable.symbol:
            symbols[name] = replace(symbols[variable.symbol], name=name, size=variable.size)
    code = list(_split_frames(code, list(variables.values())))

    parameters = [n if n in structs else slot(Register(n)).name for n in entry.parameters]
    given = BUILT_INS.union(symbols, parameters, [RESERVED_SHARED] if checking else [])
    _require_known(code, given)
    if checking:
        local = {name for name, symbol in symbols.items() if symbol.space == "local"}
        never_set = flow.arrange(code)[0].live - given
        pointers = indices.struct_pointers(code, ptx.variables, variables, source_names)
        code = indices.instrument(swaps.instrument(code), variables | pointers, ptx.source)
        code = unset.instrument(code, never_set, local, source_names)
        code = unwritten.instrument(code, never_set, variables)
    if unrolled:
        code = unroll(code, symbols)
    if not checking:
        code = sums.instrument(code)
    blocks = flow.arrange(reconverge(code))
    used = [symbol for name, symbol in symbols.items() if name in blocks[0].live]
    steps = {block: steps_of(block) for block in blocks}
    return Executable(
        blocks,
        steps,
        parameters,
        used,
        variables,
        symbols,
        entry.most_threads,
        entry.cluster,
        checking,
        source_names,
    )


_loaded = weakref.WeakKeyDictionary[Ptx, dict[bool, Executable | str]]()  # or why it cannot be


def load(ptx: Ptx, checking: bool = False, unrolled: bool = False) -> Executable:
    """Load a build. Raises Unsupported, with a name and a line, for what cannot be run."""
    forms = _loaded.setdefault(ptx, {})
    if unrolled not in forms:
        try:
            forms[unrolled] = _load(ptx, checking, unrolled)
        except Unsupported as refusal:
            forms[unrolled] = str(refusal)
    if isinstance(form := forms[unrolled], str):
        raise Unsupported(form)
    return form
