"""Distributed shared memory: the blocks of a cluster can reach each other's."""

import numpy as np

from ...ptx.instruction import Instruction
from ...ptx.opcodes import Effect, Pipe, Role, implements
from ...ptx.values import I64, TYPES, U32, as_type, reader
from ..engine.batch import Batch, Step
from ..engine.events import Rule
from ..engine.regions import in_block, rank_of, widen


@implements(
    "mapa",
    Effect.EXCHANGE,
    Role.REMOTE_ADDRESS,
    cost={Pipe.INTEGER: 1},
    needs_cluster=True,
)
def map_address(instruction: Instruction) -> Step:
    read_address, read_rank = reader(instruction.args[0], I64), reader(instruction.args[1], U32)
    dtype = TYPES[instruction.mods[-1]]

    def step(batch: Batch) -> None:
        assert batch.cluster is not None
        rank, size = read_rank(batch.registers), batch.cluster.shape[1]
        facts = {"rank": rank.view("i4"), "size": size, "caller": instruction.caller}
        batch.require(Rule.IN_CLUSTER, instruction.line, rank >= size, None, **facts)
        address = in_block(read_address(batch.registers), rank % size)
        batch.write(instruction.writes[0], as_type(address, dtype))

    return step


@implements("getctarank", Effect.EXCHANGE, cost={Pipe.INTEGER: 1}, needs_cluster=True)
def rank_of_address(instruction: Instruction) -> Step:
    read = reader(instruction.args[0], I64)

    def step(batch: Batch) -> None:
        assert batch.cluster is not None
        address = read(batch.registers)
        rank = rank_of(widen(address) if "shared" in instruction.mods else address)
        own = (batch.cluster == np.arange(batch.shape[0])[:, None]).argmax(axis=1)[:, None]
        batch.write(instruction.writes[0], np.where(rank < 0, own, rank).astype(U32))

    return step
