"""The instruction table, the parser's typed operands, and the words for each rule."""

from matmul_lab.devices.ptx import parser
from matmul_lab.devices.ptx.instruction import Address, Immediate, Register
from matmul_lab.devices.ptx.opcodes import OPCODES, Effect
from matmul_lab.devices.simulator import loader  # noqa: F401
from matmul_lab.devices.simulator.engine.events import Rule
from matmul_lab.devices.simulator.explain import WORDS


def test_every_opcode_has_both_a_row_and_a_meaning():
    scheduled = {name for name, row in OPCODES.items() if row.effect is Effect.CONTROL}
    assert {name for name, row in OPCODES.items() if not row.build} == {*scheduled, "call", "label"}


def test_every_rule_has_its_words():
    assert WORDS.keys() == set(Rule)


def test_registers_have_their_declared_types_whatever_their_names():
    text = """.entry f() { .reg .b32 %f<3>; .reg .pred %rd<2>; .reg .b64 base;
        @!%rd1 cp.async.ca.shared.global [%f1+-4], [base+16], 4;
        { .reg .f32 base; mov.f32 base, 1.0; } ret; }"""
    copy, move, _ = parser.parse(text, "kernel.cu").functions["f"].body
    assert (copy.op, copy.mods) == ("cp.async", ("ca", "shared", "global"))
    assert copy.guard == Register("%rd1", "pred", is_negated=True)
    assert copy.addresses == (
        Address(Register("%f1", "b32"), -4),
        Address(Register("base", "b64"), 16),
    )
    assert move.results[0].type == "f32" and move.results[0].name != "base"
    assert move.args == (Immediate(0x3F800000),)
