"""Follow one thread through its kernel: its lines, its variables, and its loads and stores.

The thread's block runs again in the checking build, with every instruction wrapped. A write to a
register that holds a variable is an assignment. So is a store to a variable in local memory.
"""

import contextlib
import itertools
import re
from dataclasses import replace

import numpy as np

from ....compiler.debug_info import DebugInfo, Local
from ....results.steps import Action, Ending, Event, Iteration, LineRun, Steps
from ....runtime.launch import Launch
from ....runtime.memory import Array
from ...ptx.flow import BasicBlock
from ...ptx.instruction import Immediate, Instruction, Operand, Register
from ...ptx.opcodes import Role
from ...ptx.values import I64, TYPES, U64, Type, reader, uniform
from ..engine.batch import Batch, Step
from ..engine.events import Access, Rule, Thread, at
from ..engine.executable import Executable
from ..engine.execution import execute
from ..engine.regions import Region, widen
from ..explain.naming import Namer, by
from ..isa import atomic_updates
from ..loader import steps_of
from .contents import Contents
from .faults import unset
from .faults.unwritten import UnwrittenMemory
from .replays import OfBlock

_MOST_STEPS = 300_000  # instructions of the block: a few seconds
_ACTIONS = {"read": Action.LOADS, "write": Action.STORES, "atomic": Action.UPDATES}
_JUMP = re.compile(r"\b(?:return|break|continue|goto)\b")
_STRAY = {
    Rule.INSIDE_ARRAY: "which is outside the array",
    Rule.ALIGNED: "at an address that is not a multiple of the access's width",
}


class _Stop(Exception):
    """The thread need be followed no further."""


class _Lines:
    """Cuts a thread's instructions into visits to lines, and counts its loops' iterations."""

    def __init__(self, build: Executable) -> None:
        self.runs: list[LineRun] = []
        ends = sorted((b for b in build.blocks if b.loop), key=lambda end: -len(end.loop))
        self._around = {b: [e for e in ends if b is e or b in e.loop] for b in build.blocks}
        self._loops: dict[BasicBlock, Iteration] = {}  # that it is in, by their last basic blocks
        self._openings: dict[Iteration, LineRun] = {}  # the first visit of each iteration
        self._serial = itertools.count()

    def enter(self, block: BasicBlock) -> None:
        self._loops = {
            end: self._loops.get(end) or Iteration(next(self._serial), 0)
            for end in self._around[block]
        }
        if block.loop:
            self._loops[block] = self._loops[block]._replace(number=self._loops[block].number + 1)

    def visit(self, line: int) -> LineRun:
        """A `for` line's increment and its next test are one visit, of the new iteration."""
        now, run = tuple(self._loops.values()), self.runs[-1] if self.runs else None
        if run and line in (0, run.line) and now == run.iterations:
            return run
        fresh = [iteration for iteration in now if iteration not in self._openings]
        is_one_line_loop = any(self._openings.get(Iteration(i, n - 1)) is run for i, n in fresh)
        if not run or line not in (0, run.line) or is_one_line_loop:
            self.runs.append(run := LineRun(line or (run.line if run else 0), now))
        elif fresh:
            run.iterations = now
        self._openings |= dict.fromkeys(fresh, run)
        return run


class Stepper(OfBlock):
    def __init__(self, thread: Thread, launch: Launch, build: Executable, info: DebugInfo) -> None:
        super().__init__(thread[0])
        self.lines, self.ending = _Lines(build), Ending.STUCK
        self._contents = Contents(launch, build, info)
        self._info, self._namer, self.layout = info, Namer.of(launch), self._contents.layout
        self._held = {name: info.held.get(key, []) for name, key in build.source_names.items()}
        self._place = (0, thread[1])  # its row and column in the batch
        self._block: BasicBlock | None = None  # that the thread is running
        self._instruction = Instruction("bra")
        self._values: dict[str, str] = {}  # the latest of each variable
        self._unset: set[str] = set()  # the shadows of registers that nothing has set
        self._steps = 0

    def _note(self, line: int, event: Event) -> None:
        """A struct may be moved in pieces, and a fault may be met by two checks."""
        events = self.lines.visit(line).events
        if event.action is Action.SETS and events and events[-1][:2] == event[:2]:
            events.pop()
        if event not in events[-1:] and not (event.action is Action.FAULTS and event in events):
            events.append(event)

    def run(self, batch: Batch, block: BasicBlock) -> None:
        self._steps += len(block.body) + 1
        if self._steps > _MOST_STEPS:
            self.ending = Ending.CUT_SHORT
            raise _Stop
        self._block = None
        if (row := self.row(batch)) is not None and batch.active[row, self._place[1]]:
            self._place, self._block = (row, self._place[1]), block
            self.lines.enter(block)
            if not block.body:
                self._leave(block)

    def _leave(self, block: BasicBlock) -> None:
        ending = block.ending
        is_written = ending.guard or _JUMP.search(self._namer.code(ending.line))  # as a statement
        if ending.role is Role.BARRIER:
            self._note(ending.line, Event(Action.WAITS, "for the rest of its block"))
        elif ending.role in (Role.RETURN, Role.EXIT):
            self.ending = Ending.RETURNS
            raise _Stop
        elif ending.line and is_written and not self._info.is_marked:
            self.lines.visit(ending.line)

    def wrap(self, instruction: Instruction, step: Step) -> Step:
        """The same step, with what it does for this thread noted."""
        assigned = self._assigned(instruction)
        shadows = [name for name in instruction.writes if name.endswith(unset.SUFFIX)]
        # A copy where two paths join may bear the line of either. An argument's is the call's.
        is_argument = any("+" in name for name in instruction.writes)
        is_work = (instruction.role is not Role.COPY or is_argument) and not shadows
        if self._info.is_marked:
            is_work = any(name in self._held for name in instruction.writes)

        def followed(batch: Batch) -> None:
            if not (block := self._block):
                return step(batch)
            self._instruction = instruction
            if is_work and instruction.line:
                self.lines.visit(instruction.line)
            step(batch)
            for name in shadows:
                is_unset = self._read(batch, Register(name)) == unset.NEVER_SET
                (self._unset.add if is_unset else self._unset.discard)(name)
            for register, variable, is_named in assigned:
                self._assign(batch, register, variable, is_named)
            if instruction is block.body[-1]:
                self._leave(block)

        return followed

    def _read(self, batch: Batch, operand: Operand, dtype: Type = U64) -> int:
        return int(at(reader(operand, dtype)(batch.registers), self._place))

    def _spell(self, batch: Batch, operand: Operand, dtype: Type) -> str:
        return self._contents.spell(self._read(batch, operand).to_bytes(8, "little"), dtype)

    def _assigned(self, instruction: Instruction) -> list[tuple[str, Local, bool]]:
        """Each register that it sets, its variable, and whether the line names that."""
        code, found = self._namer.code(instruction.line), []
        copied = instruction.reads if instruction.role is Role.COPY else ()
        sources = [variable for name in copied for variable in self._held.get(name, ())]
        for register in instruction.writes:
            for variable in (variables := self._held.get(register, [])):
                is_named = self._info.is_marked or variable.name in re.findall(r"\w+", code)
                if variable not in sources and (is_named or len(variables) == 1):
                    found.append((register, variable, is_named))
        # A `bool` is made of a condition or a constant, in 16 bits, on the line that assigns it.
        flags = self._info.flags.intersection(re.findall(r"(\w+)\s*[&|^]?=(?!=)", code))
        is_move = instruction.is_pure and instruction.opcode.is_copy and "u16" in instruction.mods
        makes_flag = is_move and {*instruction.args[:2]} <= {Immediate(0), Immediate(1)}
        if makes_flag and len(flags) == 1 and instruction.line != instruction.caller and not found:
            found.append((instruction.writes[0], Local(min(flags), np.dtype(bool)), True))
        return found

    def _assign(self, batch: Batch, register: str, variable: Local, is_named: bool) -> None:
        name, dtype = variable
        if dtype.fields is not None or register + unset.SUFFIX in self._unset:
            return
        value = self._spell(batch, Register(register), dtype)
        is_own_array = name not in self._values and value == f"&{name}[0]"
        if (is_named or value != self._values.get(name, value)) and not is_own_array:
            self._note(self._instruction.line, Event(Action.SETS, name, value))
        self._values[name] = value

    def access(self, batch: Batch, access: Access) -> None:
        region, instruction = access.region, access.instruction
        is_hidden = region.space in ("local", "param") and region not in self._contents.types
        if is_hidden or self.row(batch) is None or not batch.spread(access.mask)[self._place]:
            return
        action = _ACTIONS[access.kind]
        if region.space in ("local", "param") and not region.shape:  # a plain variable
            if action is Action.LOADS:
                return
            action = Action.SETS
        copy = at(region.positions(uniform(0, I64), batch.shape), self._place)
        offset = at(access.offset, self._place)
        if region.space == "shared":  # it may be another block's, in a cluster
            copy, offset = copy + offset - offset % region.stride, offset % region.stride
        written = b"".join(batch.spread(part)[self._place].tobytes() for part in access.values)
        moved_as = TYPES.get("".join(instruction.mods[-1:]), np.dtype("u1"))
        numbers = self._contents.numbers(region, copy, offset, access.width, written, moved_as)
        line = instruction.line if instruction is self._instruction else 0
        for name, value in numbers:
            if action is Action.UPDATES:
                name, value = f"{name} ({self._update(batch, instruction, region)})", ""
            self._note(line, Event(action, name, value))

    def _update(self, batch: Batch, instruction: Instruction, region: Region) -> str:
        """Such as "add 3". What it finds there depends on the other threads."""
        update = atomic_updates.update(instruction)
        dtype: Type = self._contents.types.get(region, update.dtype)
        if dtype.itemsize != update.dtype.itemsize or dtype.fields is not None:
            dtype = update.dtype
        spelt = (self._spell(batch, arg, dtype) for arg in instruction.args)
        return f"{update.operation} {', '.join(spelt)}"

    def fault(self, batch: Batch, rule: Rule, line: int, who: Array, region: Region | None) -> None:
        if self._block and self.row(batch) is not None and batch.spread(who)[self._place]:
            words = self._words(batch, rule, region)
            self._note(0, Event(Action.FAULTS, f"{rule.kind.value}{': ' * bool(words)}{words}"))

    def _words(self, batch: Batch, rule: Rule, region: Region | None) -> str:
        """What this thread tried to touch. A diagnosis speaks of only one thread."""
        instruction = self._instruction
        if rule is Rule.INSIDE_AXIS and region:
            args = [self._read(batch, arg, I64) for arg in instruction.args[1:]]
            name = instruction.target or region.name
            return f"{self._namer.subscript(name, args[::2])}, whose shape is {by(args[1::2])}"
        if rule not in _STRAY or not region:
            return ""
        for base, extra in instruction.addresses:
            address = reader(base, I64)(batch.registers)
            for place in (at(form, self._place) + extra for form in (address, widen(address))):
                if batch.run.memory.find(place) is region:
                    element = self._contents.element(region, place - region.address)
                    return f"{element}, {_STRAY[rule]}"
        return ""


def follow(launch: Launch, build: Executable, info: DebugInfo, thread: Thread) -> Steps:
    """The steps of one thread. The launch's buffers are left as they were."""
    stepper = Stepper(thread, launch, build, info)
    build = replace(build, steps={block: steps_of(block, stepper.wrap) for block in build.blocks})
    blocks = np.arange(launch.blocks) if build.may_wait_for_blocks else np.array(thread[:1])
    with contextlib.suppress(_Stop):
        watchers = [stepper, UnwrittenMemory()]
        if execute(launch, build, blocks, watchers, layout=stepper.layout).limit:
            stepper.ending = Ending.CUT_SHORT
    return Steps(stepper.lines.runs, stepper.ending)
