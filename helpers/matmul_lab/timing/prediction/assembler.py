"""How far NVIDIA's assembler can go in overlapping a warp's instructions."""

from collections import Counter

from ...devices.ptx.flow import BasicBlock, live_after
from ...devices.ptx.instruction import Instruction
from ...devices.ptx.opcodes import Role
from ...devices.simulator import Loop
from ...devices.simulator.analyses.sampling import Sample

_SHORT_LOOP = 48  # instructions. The assembler does two turns at once, if it only loads and sums.
_WORKING = 20  # registers that hold addresses and results for a moment
_FEWEST_SPARE = 16  # registers that it finds for loads in flight, however many are in use


def unrolls(sample: Sample, loop: Loop) -> bool:
    is_plain = all(i.is_pure or i.role in (Role.LOAD, Role.JUMP) for i in loop.code)
    # It must be able to count the turns without a division, so the step must be a constant.
    steps = (i for i in loop.conditions if i.role in (Role.ADD, Role.SUBTRACT))
    is_straight = len(loop.end.loop) == 1 and all(len(i.reads) == 1 for i in steps)
    length = sum(sum(sample.costs[i].values()) for i in loop.code)
    return is_plain and is_straight and length <= _SHORT_LOOP


def branches(sample: Sample) -> set[BasicBlock]:
    """Those that end in an `if` which is too long to be turned into predicates."""
    blocks = sample.executable.blocks
    entries = Counter(onward for block in blocks for onward in block.next)
    joins = {arm: arm.next[0] for arm in sample.predicated}
    found = set()
    for block in (block for block in reversed(blocks) if block.ending.guard):
        ways = {joins.get(onward, onward) for onward in block.next}
        if len(ways) > 1 and not any(onward.loop for onward in block.next):
            found.add(block)
        elif len(ways) == 1 and entries[block] == 1 and all(i.is_pure for i in block.body):
            joins[block] = ways.pop()  # the second test of an `&&`, which joins the first
    return found


def spare_registers(sample: Sample, registers: int) -> dict[Instruction, int]:
    """For each global load, the registers that are free to receive it and its neighbours.

    A load whose value outlives its basic block is left out, since it has a register of its own.
    """
    sizes = {
        result.name: (result.type != "pred") + result.type.endswith("64")
        for instruction in sample.costs
        for result in instruction.results
    }
    found: dict[Instruction, int] = {}
    for block in sample.runs:
        in_use = _WORKING + sum(sizes.get(name, 0) for name in block.live)
        spare = max(registers - in_use, _FEWEST_SPARE)
        loads, kept = (i for i in block.body if i.role is Role.LOAD), live_after(block)
        found |= {i: spare for i in loads if "global" in i.mods and kept.isdisjoint(i.writes)}
    return found
