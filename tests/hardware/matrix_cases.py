"""The tensor cores: where each element of a fragment is held, and how sums are rounded."""

import functools

import numpy as np

from . import operands as of
from .cases import Case
from .tables import CASTS, forms, headers

WORDS = 8  # of each matrix, for each lane: as many as the largest fragment has
LONGEST = 16  # elements of a fragment, for each lane
WARP = SIDE = 32
# The ranges of exponents in A and B, and in C, as fractions of the range of A's type.
SPREADS = [(0, 0.03), (-0.1, 0.1), (-0.5, 0.3), (-1.1, -0.3), (-0.6, -0.45), (0.4, 0.55)]
WARPS = 4 + 2 * len(SPREADS)


def _floats(rng, kind, scale, reach):
    """For each warp in turn: whole numbers, corner values, mostly zeros, and each spread."""
    shape = (WARP, WORDS * 4 // np.dtype(of.FLOATS[kind]).itemsize)
    whole = of.bits(rng.randint(-4, 5, shape), kind)
    rare = np.where(rng.rand(*shape) < 0.06, rng.choice(of.float_corners(kind), shape), whole)
    zeros = of.bits(rng.choice([0.0, -0.0], shape, p=[0.1, 0.9]) * (-1) ** rng.randint(2), kind)
    sparse = np.where(
        rng.rand(*shape) < 0.25, of.bits(of.random_floats(rng, shape, -9, 6), kind), 0
    )
    warps = [whole, rare, zeros, sparse]
    for low, high in SPREADS:
        span = (int(np.clip(scale * reach * end, -1070, 1020)) for end in (low, high))
        values = of.random_floats(rng, (2, *shape), *span)
        if scale == 2:
            values[1] *= rng.rand(*shape) < 0.5
        warps += list(of.bits(values, kind))
    return np.array(warps).astype(f"u{WORDS * 4 // shape[1]}").view(np.uint32)


@functools.cache
def registers(inputs, sums):
    """The words of A, B and C, for each warp and lane."""
    rng = np.random.RandomState(7)
    if sums == "s32":
        a, b, c = of.random_bits(rng, (3, 2, WARP, WORDS), 32).astype(np.uint32)
        return a, b, (c >> 16) + np.array([0, 2**31 - 2**15], np.uint32)[:, None, None]
    kind, reach = {"tf32": "f32"}.get(inputs, inputs), {"f16": 20, "f64": 1000}.get(inputs, 126)
    return _floats(rng, kind, 1, reach), _floats(rng, kind, 1, reach), _floats(rng, sums, 2, reach)


def _by_row(codes):
    """Each row of the grid runs one of these."""
    return "\n".join(f"    if (blockIdx.y == {row}) {{ {code} }}" for row, code in enumerate(codes))


def _products(name, rows, warps=WARPS):
    """`rows` gives each label its types, and code that makes `d` from the words `a`, `b`, `c`."""
    source = f"""
__global__ void multiply(const unsigned* a, const unsigned* b, const unsigned* c, unsigned* d) {{
    int first = ((blockIdx.y * gridDim.x + blockIdx.x) * {WARP} + threadIdx.x) * {WORDS};
    a += first, b += first, c += first, d += first;
{_by_row(code for _, _, code in rows.values())}
}}"""

    def run(compiled):
        a, b, c, d = (np.zeros((len(rows), warps, WARP, WORDS), np.uint32) for _ in "abcd")
        for row, (inputs, sums, _) in enumerate(rows.values()):
            for matrix, words in zip((a, b, c), registers(inputs, sums), strict=True):
                matrix[row, : len(words)] = words[:warps]
        compiled["multiply"][(warps, len(rows)), WARP](a, b, c, d)
        return d.reshape(len(rows), -1)

    return Case(name, headers(source) + source, tuple(rows), run)


def _mma(text):
    shape, *_, sums, inputs, _, _ = text.split(".")
    m, n, k = map(int, shape[1:].replace("n", "k").split("k"))
    widths = [int(kind.lstrip("bftsu")) for kind in (sums, inputs, inputs, sums)]
    register, letter = ("double", "d") if sums == "f64" else ("unsigned", "r")
    groups, operands = [], []
    for array, size, width in zip("dabc", (m * n, m * k, k * n, m * n), widths, strict=True):
        count = size * width // WARP // max(width, 32)
        groups.append("{" + ", ".join(f"%{len(operands) + i}" for i in range(count)) + "}")
        written = "=" if array == "d" else ""
        operands += [f'"{written}{letter}"((({register}*){array})[{i}])' for i in range(count)]
    outputs = groups[0].count("%")
    lists = f"{', '.join(operands[:outputs])} : {', '.join(operands[outputs:])}"
    return inputs, sums, f'asm volatile("mma.sync.aligned.{text} {", ".join(groups)};" : {lists});'


def _mma_case(name, *patterns):
    return _products(name, {text: _mma(text) for text in forms(*patterns)})


C_TYPES = {"f16": "half", "bf16": "nv_bfloat16", "tf32": "wmma::precision::tf32", "f32": "float"}
C_TYPES |= {"f64": "double", "s8": "signed char", "u8": "unsigned char", "s32": "int"}
SHAPES = "[16, 16, 16|32, 8, 16|8, 32, 16]"


def _fragment(role, shape, kind, order=""):
    use = "accumulator" if role == "c" else f"matrix_{role}"
    layout = "" if role == "c" else f", wmma::{order}_major"
    return f"using namespace nvcuda; wmma::fragment<wmma::{use}, {shape}, {C_TYPES[kind]}{layout}>"


def _wmma(label):
    shape, inputs, sums, a_order, b_order = label.split("; ")
    sums, results = sums.split(" to ") if " to " in sums else (sums, sums)
    code = f"""{_fragment("a", shape, inputs, a_order)} A;
    {_fragment("b", shape, inputs, b_order)} B;
    {_fragment("c", shape, sums)} C;
    {_fragment("c", shape, results)} D;
    for (int i = 0; i < A.num_elements; ++i) A.x[i] = ((decltype(&A.x[0]))a)[i];
    for (int i = 0; i < B.num_elements; ++i) B.x[i] = ((decltype(&B.x[0]))b)[i];
    for (int i = 0; i < C.num_elements; ++i) C.x[i] = ((decltype(&C.x[0]))c)[i];
    wmma::mma_sync(D, A, B, C);
    for (int i = 0; i < D.num_elements; ++i) ((decltype(&D.x[0]))d)[i] = D.x[i];"""
    return inputs, sums, code


def _wmma_case(name, warps, *patterns):
    return _products(name, {label: _wmma(label) for label in forms(*patterns)}, warps)


def _load_and_store(label):
    role, shape, kind, order = label.split("; ")
    layout = f", wmma::mem_{order}_major" if role == "c" else ""
    store = f"if (!blockIdx.x) wmma::store_matrix_sync((T*)stored, F, {SIDE}{layout});"
    return f"""{_fragment(role, shape, kind, order)} F;
    typedef {C_TYPES["f32" if kind == "tf32" else kind]} T;
    wmma::load_matrix_sync(F, (const T*)matrix, {SIDE}{layout});
    for (int i = 0; i < F.num_elements; ++i) held[i] = bits(F.x[i]);
    {store if layout else ""}"""


def _layouts(name, *patterns):
    """Each `x[i]` after a load from a matrix of serial numbers, and what a store then leaves.

    A byte cannot number a whole matrix, so a second block loads the numbers' high bytes.
    """
    labels, size = forms(*patterns), SIDE * SIDE
    dtypes = [f"u{int(label.split('; ')[2].lstrip('bftsu')) // 8}" for label in labels]
    source = f"""{CASTS}
__global__ void lay_out(const u64* matrix, u64* held, u64* stored) {{
    int block = blockIdx.y * 2 + blockIdx.x;
    matrix += block * {size}, stored += blockIdx.y * {size};
    held += (block * {WARP} + threadIdx.x) * {LONGEST};
{_by_row(map(_load_and_store, labels))}
}}"""

    def run(compiled):
        matrices, held, stored = (
            np.zeros((len(labels), *shape), np.uint64)
            for shape in ((2, size), (2 * WARP * LONGEST,), (size,))
        )
        for pair, dtype in zip(matrices, dtypes, strict=True):
            pair.view(dtype)[:, :size] = np.arange(size) >> np.array([[0], [8]])
        compiled["lay_out"][(2, len(labels)), WARP](matrices, held, stored)
        left = [row.view(dtype)[:size] for row, dtype in zip(stored, dtypes, strict=True)]
        return np.hstack([held, left]).astype(np.uint16)

    return Case(name, headers(source) + source, tuple(labels), run)


def _matrix_moves():
    labels = forms("ldmatrix.sync.aligned.m8n8.[x1|x2|x4][|.trans][|.shared].b16")
    lines = []
    for label in labels:
        count = int(label.split(".")[4][1])
        address = (
            '"r"((unsigned)__cvta_generic_to_shared(row))' if "shared" in label else '"l"(row)'
        )
        results = ", ".join(f"%{i}" for i in range(count))
        outputs = ", ".join(f'"=r"(out[{i}])' for i in range(count))
        lines.append(f'asm volatile("{label} {{{results}}}, [%{count}];" : {outputs} : {address});')
    labels.append("movmatrix.sync.aligned.m8n8.trans.b16")
    lines.append(f'asm volatile("{labels[-1]} %0, %1;" : "=r"(out[0]) : "r"(*(unsigned*)row));')
    body = "\n".join(f"    {line} out += 4 * blockDim.x;" for line in lines)
    source = f"""__global__ void move(unsigned* out) {{
    __shared__ __align__(16) unsigned short tile[64][8];
    for (int i = 0; i < 8; ++i) tile[threadIdx.x][i] = threadIdx.x * 8 + i;
    __syncthreads();
    unsigned short* row = tile[threadIdx.x * 13 % 64];
    out += 4 * threadIdx.x;
{body}
}}"""

    def run(compiled):
        out = np.zeros((len(labels), 4 * 64), np.uint32)
        compiled["move"][1, 64](out)
        return out

    return Case("matrix_moves", source, tuple(labels), run)


ORDERS = "[row|col]"
# fmt: off
EXACT = [
    _matrix_moves(),
    _mma_case(
        "mma_sm75", "m16n8k8.row.col.[f32.f16.f16.f32|f16.f16.f16.f16]",
        "m8n8k16.row.col[|.satfinite].s32.[s8|u8].[s8|u8].s32",
    ),
    _mma_case(
        "mma_sm80", "m16n8k16.row.col.[f32.f16.f16.f32|f16.f16.f16.f16]",
        "m16n8[k8|k16].row.col.f32.bf16.bf16.f32", "m16n8[k4|k8].row.col.f32.tf32.tf32.f32",
        "m8n8k4.row.col[|.rz|.rm].f64.f64.f64.f64",
        "m16n8[k16|k32].row.col[|.satfinite].s32.[s8.s8|u8.s8].s32",
    ),
    _layouts(
        "wmma_layouts_sm75",
        f"[a|b]; {SHAPES}; [f16|s8]; {ORDERS}", f"c; {SHAPES}; [f16|f32|s32]; {ORDERS}",
    ),
    _layouts(
        "wmma_layouts_sm80",
        f"[a|b]; [16, 16, 8; tf32|8, 8, 4; f64]; {ORDERS}", f"[a|b]; {SHAPES}; bf16; {ORDERS}",
        f"c; [16, 16, 8; f32|8, 8, 4; f64]; {ORDERS}",
    ),
    _wmma_case("wmma_orders_sm75", 1, f"{SHAPES}; [f16; f32|s8; s32]; {ORDERS}; {ORDERS}"),
    _wmma_case(
        "wmma_orders_sm80", 1,
        f"[16, 16, 8; tf32; f32|8, 8, 4; f64; f64]; {ORDERS}; {ORDERS}",
        f"{SHAPES}; bf16; f32; {ORDERS}; {ORDERS}",
    ),
    _wmma_case("wmma_sums_sm75", WARPS, f"{SHAPES}; [f16; f32|f16; f16|u8; s32]; row; col"),
    _wmma_case("wmma_mixed_sums", WARPS, "16, 16, 16; f16; [f16 to f32|f32 to f16]; row; col"),
    _wmma_case(
        "wmma_sums_sm80", WARPS,
        "[16, 16, 16; bf16; f32|16, 16, 8; tf32; f32|8, 8, 4; f64; f64]; row; col",
    ),
]
# fmt: on
