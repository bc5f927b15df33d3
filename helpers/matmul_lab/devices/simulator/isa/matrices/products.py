"""`wmma.mma` and `mma`, in which each warp works out D = A @ B + C."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .....runtime.memory import Array
from .....runtime.specs import WARP
from ....ptx.instruction import Instruction
from ....ptx.opcodes import ALL, Effect, Pipe, Role, implements
from ...engine.batch import Batch, Step
from ..arithmetic.floats import MODES
from ..arithmetic.modifiers import Modifiers
from . import tensor_cores
from .fragments import (
    ELEMENTS,
    FLOATS,
    Fragment,
    Shape,
    fragment,
    take_shape,
    warp_wide,
    whole_warps,
)

WMMA_SHAPES = ("m16n16k16", "m32n8k16", "m8n32k16", "m16n16k8", "m8n8k4")
_MMA_SHAPES = {  # by the type of A
    **dict.fromkeys(("f16", "bf16"), ("m16n8k8", "m16n8k16")),
    **dict.fromkeys(("s8", "u8"), ("m8n8k16", "m16n8k16", "m16n8k32")),
    "tf32": ("m16n8k4", "m16n8k8"),
    "f64": ("m8n8k4",),
}
_WMMA_HALF_REGISTERS = 8  # for A or B, whatever the shape
_WMMA_TF32_DEPTH = 4  # it is done as two `mma.m16n8k4`


@dataclass(frozen=True)
class Product:
    shape: Shape
    kinds: tuple[str, ...]  # the types of D, A, B and C
    multiply: Callable[[Array, Array, Array], Array]


class Operand(NamedTuple):
    matrix: Fragment
    kind: str  # the PTX type of its elements
    first: int  # of the instruction's registers that hold it


def arithmetic(
    modifiers: Modifiers, kinds: list[str], depth: int
) -> Callable[[Array, Array, Array], Array]:
    d, a, *_ = kinds
    if d == "s32":
        return functools.partial(tensor_cores.integers, saturates=modifiers.has("satfinite"))
    if d == "f64":
        return functools.partial(tensor_cores.doubles, mode=modifiers.take(MODES) or "rn")
    return functools.partial(tensor_cores.floats, inputs=FLOATS[a], result=FLOATS[d], depth=depth)


def product_of(instruction: Instruction) -> Product:
    modifiers = warp_wide(instruction)
    kinds = list(iter(lambda: modifiers.take(ELEMENTS), ""))
    if len(kinds) == 2:  # WMMA does not name `half` inputs
        kinds[1:1] = ["f16", "f16"]
    is_wmma = instruction.op == "wmma.mma"
    shape = take_shape(modifiers, WMMA_SHAPES if is_wmma else _MMA_SHAPES[kinds[1]])
    depth = _WMMA_TF32_DEPTH if is_wmma and kinds[1] == "tf32" else shape.k
    multiply = arithmetic(modifiers, kinds, depth)
    modifiers.finish(allowing=("row", "col"))  # in registers, both orders are held alike
    return Product(shape, tuple(kinds), multiply)


def flops(instruction: Instruction) -> int:
    """Each lane's share of a product's floating-point operations."""
    product = product_of(instruction)
    return 2 * math.prod(product.shape) // WARP if product.kinds[0] in FLOATS else 0


def operands(instruction: Instruction) -> list[Operand]:
    """D, which is the results; and then A, B and C, which share the arguments."""
    product, first = product_of(instruction), 0
    found = [Operand(fragment("d", product.shape, product.kinds[0]), product.kinds[0], 0)]
    for role, kind in zip("abc", product.kinds[1:], strict=True):
        found.append(Operand(matrix := fragment(role, product.shape, kind), kind, first))
        has_copies = instruction.op == "wmma.mma" and kind == "f16" and role != "c"
        first += _WMMA_HALF_REGISTERS if has_copies else matrix.registers
    return found


_ROW: dict[str, Any] = {
    "effect": Effect.EXCHANGE,
    "data": ALL,
    "role": Role.PRODUCT,
    "flops": flops,
}


@implements("mma", **_ROW, cost={Pipe.TENSOR: 1})
@implements("wmma.mma", **_ROW, cost={Pipe.TENSOR: 2})
def multiply(instruction: Instruction) -> Step:
    product, ((d, _, _), *inputs) = product_of(instruction), operands(instruction)
    collectors = [matrix.collector(instruction.args[first:]) for matrix, _, first in inputs]

    def step(batch: Batch) -> None:
        whole_warps(batch, instruction)
        a, b, c = (collect(batch) for collect in collectors)
        d.deal(batch, product.multiply(a, b, c), instruction.writes)

    return step
