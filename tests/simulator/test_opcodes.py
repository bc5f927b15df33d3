"""The instruction table, the parser's typed operands, and the words for each rule."""

import ast
import re

import numpy as np
import pytest

from matmul_lab.devices.ptx import parser
from matmul_lab.devices.ptx.instruction import Address, Immediate, Register
from matmul_lab.devices.ptx.opcodes import OPCODES, Effect, Pipe
from matmul_lab.devices.simulator import back_ends
from matmul_lab.devices.simulator.engine.events import Rule
from matmul_lab.devices.simulator.explain import WORDS
from matmul_lab.devices.simulator.isa.arithmetic.rows import computes
from support import ROOT, kernel, traced


def test_every_opcode_has_both_a_row_and_a_meaning():
    scheduled = {name for name, row in OPCODES.items() if row.effect is Effect.CONTROL}
    assert {name for name, row in OPCODES.items() if not row.build} == {*scheduled, "call", "label"}


def reads_names(source):
    """Whether it asks which opcode an instruction has, and not what the opcode's row says."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and node.attr == "op":
            return True
        if isinstance(node, ast.Subscript) and ast.unparse(node.value).endswith("OPCODES"):
            return True
        if isinstance(node, ast.Compare) and ast.unparse(node.left).endswith(".name"):
            words = (n.value for n in ast.walk(node) if isinstance(n, ast.Constant))
            if any(str(word).partition(".")[0] in OPCODES for word in words):
                return True
    return False


def test_only_the_files_that_define_opcodes_read_their_names():
    package = ROOT / "helpers" / "matmul_lab"
    sources = {
        path.relative_to(package).as_posix(): path.read_text(encoding="utf-8")
        for path in package.rglob("*.py")
    }
    passes = {name for name, text in sources.items() if re.search(r"nstruction|\.ptx\.", text)}
    found = {name for name in passes if reads_names(sources[name])}
    assert {name for name in found if "/isa/" not in name} == {"devices/ptx/instruction.py"}


@pytest.mark.parametrize("source", ['i.op == "ld"', 'i.name in ("mov.u16",)', 'OPCODES["ld"]'])
def test_a_name_that_is_read_is_seen(source):
    assert reads_names(source) and not reads_names("i.role is Role.LOAD")


@pytest.mark.parametrize("patience", [0, np.inf])
def test_one_row_makes_a_new_opcode_run_in_both_back_ends(monkeypatch, simulator, patience):
    def multiply_add(modifiers):
        return lambda a, b, c: a * b + c, [modifiers.integer() for _ in "abc"]

    assert "vmad" not in OPCODES
    monkeypatch.setattr(back_ends, "PATIENCE", patience)
    monkeypatch.setitem(OPCODES, "vmad", None)  # so that it is removed afterwards
    computes("vmad", multiply_add, cost={Pipe.MULTIPLY: 1000})
    f = kernel(r"""__global__ void f(unsigned* x) {
        asm("vmad.u32.u32.u32 %0, %1, %1, %0;" : "+r"(x[0]) : "r"(x[1])); }""")
    t = traced(f[1, 1], x := np.array([1, 4], np.uint32))
    assert x[0] == 17 and t.counts.instructions > 1000 and not t.faults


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
