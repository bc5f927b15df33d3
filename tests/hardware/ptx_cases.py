"""Single PTX instructions. Those that only sm_80 has are in cases of their own."""

from . import operands as of
from .tables import instructions

ROUND = "[.rn|.rz|.rm|.rp]"
WHOLE = "[.rni|.rzi|.rmi|.rpi]"
ORDER = "[eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan]"
FTZ, SAT = "[|.ftz]", "[|.sat]"
TESTS = "[finite|infinite|number|notanumber|normal|subnormal]"


def _to_integers(source, modes=WHOLE):
    return [
        f"cvt{modes}.[s8|u8|s16|u16].{source} d16, a",
        f"cvt{modes}.[s32|u32].{source} d32, a",
        f"cvt{modes}.[s64|u64].{source} d64, a",
    ]


def _from_integers(width):
    source = f"[s|u]{width}"
    return instructions(
        f"ptx_from_int{width}", width, of.integer_singles(width),
        *(f"cvt{ROUND}.f{bits}.{source} d{bits}, a" for bits in (16, 32, 64)),
        f"cvt.rn.sat.f32.{source} d32, a",
        f"cvt.[s8|u8|s16|u16].{source} d16, a", f"cvt.[s8|u8|s32|u32].{source} d32, a",
        f"cvt.[s64|u64].{source} d64, a", f"cvt.sat.[s8|u8].{source} d16, a",
        f"cvt.sat.u{width}.s{width} d{width}, a", f"cvt.sat.s{width}.u{width} d{width}, a",
        "cvt.[s32|u32].[s8|u8] d32, a", "cvt.rn.f32.[s8|u8] d32, a",
    )  # fmt: skip


def _integers(width):
    d, t = f"d{width}", f"[s|u]{width}"
    wide = [f"mul.wide.{t} d{2 * width}, a, b"] if width < 64 else []
    counts = [f"[popc|clz].b{width} d32, a", f"brev.b{width} {d}, a"]
    counts += [f"bfind[|.shiftamt].{t} d32, a"]
    carries = [
        f"add.cc.u{width} {d}, a, b; addc.u{width} {d}, c, 0",
        f"sub.cc.u{width} {d}, a, b; subc.u{width} {d}, c, a",
        f"mad.lo.cc.u{width} {d}, a, b, c; madc.hi.{t} {d}, a, b, 0",
    ]
    return instructions(
        f"ptx_int{width}", width, of.integer_triples(width),
        f"[min|max|mul.hi].{t} {d}, a, b", f"[div|rem].{t} {d}, a, z",
        f"[abs|neg].s{width} {d}, a", f"[mad.hi|sad].{t} {d}, a, b, c", f"cnot.b{width} {d}, a",
        f"setp.[lt|ge].s{width} p|q, a, b", f"setp.[lo|ls|hi|hs].u{width} p, a, b",
        f"setp.lt.[and|or|xor].s{width} p|q, a, b, [s|!s]",
        f"set.le.[u32|s32|f32].{t} d32, a, b", f"set.ne.[and|or|xor].u32.b{width} d32, a, b, s",
        f"slct.b{width}.s32 {d}, a, c, n", *wide, *(counts + carries if width > 16 else []),
    )  # fmt: skip


def _bit_fields(width):
    d, t = f"d{width}", f"[s|u]{width}"
    fields = [f"bfe.{t} {d}, a, n, m", f"bfi.b{width} {d}, a, 0x12345678, n, m"]
    words = [
        "shf.[l|r].[wrap|clamp].b32 d32, a, 0x12345678, n", "bmsk.[wrap|clamp].b32 d32, n, m",
        "szext.[wrap|clamp].[s|u]32 d32, a, n", "and.b32 d32, n, 31; fns.b32 d32, a, d32, m",
        "and.b32 d32, n, 31; fns.b32 d32, a, d32, [-1|2|-7]",
    ]  # fmt: skip
    return instructions(
        f"ptx_bits{width}", width, of.bit_fields(width),
        f"shl.b{width} {d}, a, n", f"shr.[s|u|b]{width} {d}, a, n",
        *(fields if width > 16 else []), *(words if width == 32 else []),
    )  # fmt: skip


def _halves(kind, width):
    """Instructions that sm_75 has for `f16` or `f16x2`."""
    d, both = f"d{width}", "|q" if width == 32 else ""
    return instructions(
        f"ptx_{kind}", width, of.packed(of.float_triples("f16")),
        f"[add|sub|mul]{FTZ}{SAT}.{kind} {d}, a, b", f"fma.rn{FTZ}{SAT}.{kind} {d}, a, b, c",
        f"[neg|abs]{FTZ}.{kind} {d}, a", f"set.{ORDER}.{kind}.{kind} {d}, a, b",
        f"set.lt{FTZ}.[u32|s32].{kind} d32, a, b", f"set.gt.xor.{kind}.{kind} {d}, a, b, s",
        f"setp.{ORDER}.{kind} p{both}, a, b", f"setp.eq.or.ftz.{kind} p{both}, a, b, !s",
    )  # fmt: skip


def _ampere_halves(kind, width):
    d, ftz = f"d{width}", "" if kind.startswith("b") else FTZ
    return instructions(
        f"ptx_{kind}_sm80", width, of.packed(of.float_triples(kind.removesuffix("x2"))),
        f"[min|max]{ftz}[|.NaN].{kind} {d}, a, b", f"fma.rn{ftz}[|.relu].{kind} {d}, a, b, c",
        f"[neg|abs].{kind} {d}, a",
    )  # fmt: skip


# fmt: off
EXACT = [
    *(make(width) for make in (_integers, _from_integers, _bit_fields) for width in (16, 32, 64)),
    instructions(
        "ptx_words", 32, of.integer_triples(32),
        "[dp4a|dp2a.lo|dp2a.hi].[s|u]32.[s|u]32 d32, a, b, c",
        "mul24.[lo|hi].[s|u]32 d32, a, b", "mad24.[lo|hi].[s|u]32 d32, a, b, c",
        "[add|sub].sat.s32 d32, a, b", "[mad|mad24].hi.sat.s32 d32, a, b, c",
        "prmt.b32[|.f4e|.b4e|.rc8|.ecl|.ecr|.rc16] d32, a, b, c",
        "lop3.b32 d32, a, b, c, [0x96|0xE8|0x1B]", "cvt.pack.sat.[s|u]16.s32 d32, a, b",
        "cvt.pack.sat.[s|u][8|4].s32.b32 d32, a, b, c",
    ),
    instructions(
        "ptx_video", 32, of.integer_triples(32),
        "[vadd|vsub|vabsdiff|vavrg|vmin|vmax][2|4].[u32.u32.u32|s32.s32.s32][|.sat|.add]"
        " d32, a, b, c",
        "[vadd|vsub|vabsdiff][2|4].[u32.s32.s32|s32.u32.s32].sat d32, a, b, c",
        "vset[2|4].[u32.u32|s32.s32].[eq|lt|ge][|.add] d32, a, b, c",
    ),
    instructions(
        "ptx_scalar_video", 32, of.integer_triples(32),
        "[vsub|vabsdiff|vmin|vmax].[u32.u32.u32|s32.u32.s32][|.sat] d32, a, b",
        "vadd.[u32.u32.u32|s32.u32.s32|s32.u32.s32.sat] d32, a, b",
        "[vadd|vabsdiff].s32.s32.s32[|.sat].add d32, a, b, c", "vset.s32.u32.lt d32, a, b",
        "[vshl|vshr].[u32.u32|s32.s32].u32.[clamp|wrap].add d32, a, b, c",
    ),
    instructions(
        "ptx_f32", 32, of.float_triples("f32"),
        f"[add|sub|mul|div]{ROUND}{FTZ}.f32 d32, a, b", f"fma{ROUND}{FTZ}.f32 d32, a, b, c",
        f"[add|mul].rn{FTZ}.sat.f32 d32, a, b", "[fma|mad].[rn|rm].sat.f32 d32, a, b, c",
        f"[min|max]{FTZ}.f32 d32, a, b", "copysign.f32 d32, a, b",
        f"setp.{ORDER}.f32 p|q, a, b", "setp.[eq|ltu].and.ftz.f32 p|q, a, b, s",
        f"set.[lt|neu]{FTZ}.u32.f32 d32, a, b", "set.[lt|neu].ftz.f32.f32 d32, a, b",
        # CUDA 13.0 makes the integer 1 of these, unless their result is used as a float.
        "set.[lt|neu].f32.f32 d32, a, b; add.rn.f32 d32, d32, d32",
        "set.lt.f16.f32 d16, a, b; add.rn.f16 d16, d16, d16",
        f"slct{FTZ}.b32.f32 d32, a, c, b",
    ),
    instructions(
        "ptx_f64", 64, of.float_triples("f64"),
        f"[add|sub|mul|div]{ROUND}.f64 d64, a, b", f"fma{ROUND}.f64 d64, a, b, c",
        "[min|max|copysign].f64 d64, a, b", f"setp.{ORDER}.f64 p|q, a, b",
        "set.[lt|neu].[u32|f32].f64 d32, a, b",
    ),
    instructions(
        "ptx_from_f32", 32, of.float_singles("f32"),
        *_to_integers("f32"), *_to_integers("f32", ".rpi.ftz"), "cvt.rzi.[s8|u8|s16].f32 d32, a",
        "cvt.rni.sat.s32.f32 d32, a", f"cvt{WHOLE}{FTZ}.f32.f32 d32, a",
        f"cvt{FTZ}{SAT}.f32.f32 d32, a", f"cvt{FTZ}{SAT}.f64.f32 d64, a",
        f"cvt{ROUND}{FTZ}{SAT}.f16.f32 d16, a", f"[sqrt|rcp]{ROUND}{FTZ}.f32 d32, a",
        f"[abs|neg]{FTZ}.f32 d32, a", f"testp.{TESTS}.f32 p, a",
    ),
    instructions(
        "ptx_from_f64", 64, of.float_singles("f64"),
        *_to_integers("f64"), f"cvt{WHOLE}.f64.f64 d64, a", "cvt.sat.f64.f64 d64, a",
        f"cvt{ROUND}{FTZ}.f32.f64 d32, a", "cvt.rn.sat.f32.f64 d32, a",
        f"cvt{ROUND}.f16.f64 d16, a", f"[sqrt|rcp]{ROUND}.f64 d64, a", "[abs|neg].f64 d64, a",
        f"testp.{TESTS}.f64 p, a",
    ),
    instructions(
        "ptx_from_f16", 16, of.float_singles("f16"),
        *_to_integers("f16"), f"cvt{WHOLE}.f16.f16 d16, a", f"cvt{FTZ}{SAT}.f32.f16 d32, a",
        "cvt.f64.f16 d64, a",
    ),
    instructions(
        "ptx_f32_sm80", 32, of.float_singles("f32"),
        "cvt.[rn|rz][|.relu][|.satfinite].[f16|bf16].f32 d16, a",
        "cvt.[rn|rz][|.relu][|.satfinite].[f16x2|bf16x2].f32 d32, a, b",
        "cvt.rna[|.satfinite].tf32.f32 d32, a", f"[min|max]{FTZ}.NaN.f32 d32, a, b",
    ),
    instructions("ptx_from_bf16_sm80", 16, of.float_singles("bf16"), "cvt.f32.bf16 d32, a"),
    _halves("f16", 16), _halves("f16x2", 32),
    _ampere_halves("f16", 16), _ampere_halves("f16x2", 32),
    _ampere_halves("bf16", 16), _ampere_halves("bf16x2", 32),
]
APPROXIMATE = [
    instructions(
        "ptx_approximate_f32", 32, of.float_singles("f32"),
        f"[rcp|sqrt|rsqrt|ex2|lg2|sin|cos].approx{FTZ}.f32 d32, a", "tanh.approx.f32 d32, a",
    ),
    instructions(
        "ptx_approximate_division", 32, of.float_triples("f32"),
        f"div.[approx|full]{FTZ}.f32 d32, a, b",
    ),
    instructions(
        "ptx_approximate_f64", 64, of.float_singles("f64"),
        "rcp.approx.ftz.f64 d64, a", f"rsqrt.approx{FTZ}.f64 d64, a",
    ),
    instructions(
        "ptx_approximate_f16", 16, of.float_singles("f16"), "[ex2|tanh].approx.f16 d16, a"
    ),
    instructions(
        "ptx_approximate_f16x2", 32, of.packed(of.float_singles("f16")),
        "[ex2|tanh].approx.f16x2 d32, a",
    ),
]
# fmt: on
