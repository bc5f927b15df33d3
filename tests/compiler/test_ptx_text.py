"""`lab.load` of a file of PTX."""

import numpy as np
import pytest

import matmul_lab as lab

FILL = """.version 8.0
.target sm_75
.address_size 64
/* Stores `value` in y[thread + shift].
   .entry hidden() { */
.visible .entry fill(.param .u64 y, .param .f32 value, .param .u32 shift) {
    .reg .b64 %rd<3>; .reg .b32 %r<3>; .reg .f32 %f<2>;
    ld.param.u64 %rd1, [y]; ld.param.f32 %f1, [value]; ld.param.u32 %r1, [shift];
    mov.u32 %r2, %tid.x;
    add.s32 %r1, %r1, %r2;  // a comment; with a semicolon
    mad.wide.s32 %rd2, %r1, 4, %rd1;
    st.global.f32 [%rd2], %f1;
    ret;
}
"""


def load(tmp_path, text, **defines):
    (path := tmp_path / "k.ptx").write_text(text, newline="\r\n")
    return lab.load(path, defines)


def test_a_kernel_runs_and_a_fault_names_its_line(tmp_path):
    (fill,) = load(tmp_path, FILL).values()
    fill[1, 2](y := np.zeros(4, np.float32), 2.5, 1)
    assert list(y) == [0, 2.5, 2.5, 0]
    with lab.trace() as t:
        fill[1, 2](y, 2.5, -1)
    assert [(fault.kind, fault.line) for fault in t.faults] == [("out-of-bounds", 12)]


def test_a_compilers_ptx_does_what_its_source_does(tmp_path):
    tiled = lab.load("matmul/tiled")["tiled"]
    (kernel,) = load(tmp_path, tiled._definition.module.text()).values()
    A, B = np.random.default_rng(0).integers(-3, 4, (2, 20, 20)).astype(np.float32)
    tile = tiled.constant("TILE")
    kernel[(2, 2), (tile, tile)](A, B, C := np.zeros_like(A), 20, 20, 20)
    assert np.array_equal(C, A @ B)


def test_a_pointer_to_local_memory_may_have_32_bits(tmp_path):
    detour = """.local .align 4 .b8 __local_depot0[8]; .reg .b32 %SPL;
    mov.b32 %SPL, __local_depot0;
    st.local.f32 [%SPL+4], %f1;
    add.u32 %r2, %SPL, 4;
    ld.local.f32 %f0, [%r2];
    st.global.f32 [%rd2], %f0;"""
    fill = load(tmp_path, FILL.replace("st.global.f32 [%rd2], %f1;", detour))["fill"]
    fill[1, 1](y := np.zeros(1, np.float32), 7, 0)
    assert y[0] == 7


def test_what_cannot_be_loaded_is_named(tmp_path):
    with pytest.raises(lab.CompileError, match=r"\.entry"):
        load(tmp_path, "__global__ void k() {}")
    with pytest.raises(lab.CompileError, match="line 9"):
        load(tmp_path, FILL.replace("mov.u32", "move.u32"))
    with pytest.raises(lab.InputError, match="no defines"):
        load(tmp_path, FILL, TILE=4)
