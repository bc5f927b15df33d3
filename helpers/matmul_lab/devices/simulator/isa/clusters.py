"""Distributed shared memory: the blocks of a cluster can reach each other's."""

import numpy as np

from ....runtime.memory import Array
from ...ptx.instruction import Instruction
from ...ptx.opcodes import Effect, Pipe, Role
from ...ptx.values import I64, TYPES, U32, as_type
from ..engine.batch import Batch
from ..engine.events import Rule
from ..engine.regions import in_block, rank_of, widen
from . import runs

_COST = {Pipe.INTEGER: 1}


@runs(
    "mapa", Effect.EXCHANGE, Role.REMOTE_ADDRESS, takes=[I64, U32], cost=_COST, needs_cluster=True
)
def map_address(batch: Batch, instruction: Instruction, address: Array, rank: Array) -> Array:
    assert batch.cluster is not None
    size = batch.cluster.shape[1]
    facts = {"rank": rank.view("i4"), "size": size, "caller": instruction.caller}
    batch.require(Rule.IN_CLUSTER, instruction.line, rank >= size, None, **facts)
    return as_type(in_block(address, rank % size), TYPES[instruction.mods[-1]])


@runs("getctarank", Effect.EXCHANGE, takes=[I64], cost=_COST, needs_cluster=True)
def rank_of_address(batch: Batch, instruction: Instruction, address: Array) -> Array:
    assert batch.cluster is not None
    rank = rank_of(widen(address) if "shared" in instruction.mods else address)
    own = (batch.cluster == np.arange(batch.shape[0])[:, None]).argmax(axis=1)[:, None]
    return np.where(rank < 0, own, rank).astype(U32)
