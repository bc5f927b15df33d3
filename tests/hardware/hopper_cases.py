"""Hopper's instructions. A row holds the checksums of 128 equal parts of a kernel's output."""

import itertools
import zlib

import numpy as np

import matmul_lab as lab

from .cases import Case

KERNELS = ("tma", "wgmma", "producer_consumer", "persistent", "any_tile")


def checksums(array):
    parts = np.array_split(np.ascontiguousarray(array).view(np.uint8).ravel(), 128)
    return np.array([zlib.crc32(part) for part in parts], np.uint32)


def numbers(kind, count, seed):
    """Words full of numbers of this type, of many sizes."""
    rng = np.random.default_rng(seed)
    if kind[0] in "su":
        return rng.integers(0, 2**32 if "8" in kind else 2**20, count, np.uint32)
    count *= 2 if "16" in kind else 1
    values = np.ldexp(rng.integers(-(2**23), 2**23, count), rng.integers(-28, -20, count))
    if kind == "bf16":
        return (values.astype("f4").view("u4") >> 16).astype("u2").view("u4")
    return values.astype("f2" if kind == "f16" else "f4").view("u4")


# ---- wgmma ----

PRODUCT = r"""
extern "C" __global__ void NAME(const unsigned* tiles, unsigned* sums, long long a, long long b) {
    __shared__ __align__(1024) unsigned tile[8192];
    int t = threadIdx.x;
    for (int i = t; i < 8192; i += 128) tile[i] = tiles[i];
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    unsigned d[COUNT], start = __cvta_generic_to_shared(tile) % (1 << 18) / 16;
    #pragma unroll
    for (int i = 0; i < COUNT; ++i) d[i] = sums[t * COUNT + i];
    unsigned w = tile[4 * t], x = tile[4 * t + 1], y = tile[4 * t + 2], z = tile[4 * t + 3];
    asm volatile("wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.FORM;"
                 "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                 : SUMS : "l"(a + start), "l"(b + start), "r"(w), "r"(x), "r"(y), "r"(z)
                 : "memory");
    #pragma unroll
    for (int i = 0; i < COUNT; ++i) sums[t * COUNT + i] = d[i];
}"""
# The shape and types, whether A is in registers, and the options that follow B.
FORMS = [
    ("m64n128k16.f32.f16.f16", False, "1, 1, 1, 0, 0"),
    ("m64n128k16.f32.f16.f16", False, "1, 1, 1, 1, 1"),
    ("m64n24k16.f32.bf16.bf16", False, "1, -1, 1, 1, 0"),
    ("m64n8k16.f32.f16.f16", False, "0, -1, -1, 0, 1"),
    ("m64n16k16.f16.f16.f16", False, "1, 1, 1, 0, 0"),
    ("m64n16k16.f32.f16.f16", True, "1, 1, -1, 1"),
    ("m64n16k8.f32.tf32.tf32", False, "1, 1, 1"),
    ("m64n16k8.f32.tf32.tf32", True, "1, 1, 1"),
    ("m64n16k32.s32.s8.u8", False, "1"),
    ("m64n16k32.s32.s8.s8", True, "1"),
]
# The swizzle's number; the start, the leading offset and the stride in bytes; and the base offset.
LAYOUTS = [
    (0, 16, 128, 256, 0),
    (0, 0, 2048, 128, 0),
    (1, 0, 2048, 1024, 0),
    (1, 32, 4096, 1024, 0),
    (1, 384, 2048, 1024, 3),
    (2, 0, 1024, 512, 0),
    (3, 0, 512, 256, 0),
]


def words_of_sums(form):
    columns = int(form.split("n")[1].split("k")[0])
    return columns // (4 if form.split(".")[1] == "f16" else 2)


def product_source(number, form, from_registers, options):
    count = words_of_sums(form)
    a = (
        ", ".join(f"%{count + i}" for i in range(2, 6)).join("{}")
        if from_registers
        else f"%{count}"
    )
    sums = ", ".join(f"%{i}" for i in range(count))
    source = PRODUCT.replace("FORM", f"{form} {{{sums}}}, {a}, %{count + 1}, {options}")
    source = source.replace("SUMS", ", ".join(f'"+r"(d[{i}])' for i in range(count)))
    return source.replace("COUNT", str(count)).replace("NAME", f"product{number}")


def run_products(kernels):
    rows = []
    for (number, (form, *_)), layout in itertools.product(enumerate(FORMS), LAYOUTS):
        (_, sum_kind, kind, _), (swizzle, start, leading, stride, base) = form.split("."), layout
        a = start // 16 | leading // 16 << 16 | stride // 16 << 32 | base << 49 | swizzle << 62
        a, b = np.array([a, a + 512], np.uint64).view(np.int64)
        sums = numbers(sum_kind, 128 * words_of_sums(form), 1)
        kernels[f"product{number}"][1, 128](numbers(kind, 8192, 2), sums, a, b)
        rows.append(checksums(sums))
    return np.array(rows)


PRODUCTS = Case(
    "wgmma",
    "".join(product_source(number, *form) for number, form in enumerate(FORMS)),
    tuple(f"{form} {layout}" for form, layout in itertools.product(FORMS, LAYOUTS)),
    run_products,
)

# ---- Copies ----

COPIES = r"""
#include "hopper.cuh"
#define TILE __shared__ __align__(1024) unsigned tile[2048]; __shared__ Barrier full; \
    int t = threadIdx.x; unsigned here = offset_of(tile), bar = offset_of(&full); \
    for (int i = t; i < 2048; i += 128) tile[i] = words[i]; \
    if (t == 0) full.init(1); \
    show_to_tma(); sync_cluster();
#define SHOW full.wait(0); \
    for (int i = t; i < 2048; i += 128) out[2048 * blockIdx.x + i] = tile[i]; \
    sync_cluster();
#define LOAD "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
#define MAP const __grid_constant__ TensorMap map

__global__ void load(const unsigned* words, unsigned* out, MAP, int bytes, int z, int y, int x) {
    TILE
    if (t == 0) {
        full.arrive_and_expect(bytes);
        asm volatile(LOAD " [%0], [%1, {%2, %3, %4}], [%5];"
                     ::"r"(here + 128), "l"(&map), "r"(x), "r"(y), "r"(z), "r"(bar) : "memory");
    }
    SHOW
}
__global__ void store(const unsigned* words, MAP, int adds, int y, int x) {
    TILE
    if (t == 0 && !adds) tma_store(map, y, x, tile);
    if (t == 0 && adds) {
        asm volatile("cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group"
                     " [%0, {%1, %2}], [%3]; cp.async.bulk.commit_group;"
                     ::"l"(&map), "r"(x), "r"(y), "r"(here) : "memory");
    }
    tma_store_wait<0>();
}
__global__ void __cluster_dims__(2, 1, 1) share(const unsigned* words, unsigned* out, MAP) {
    TILE
    unsigned twin = blockIdx.x % 2, there, its_bar;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(there) : "r"(here), "r"(1 - twin));
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(its_bar) : "r"(bar), "r"(1 - twin));
    if (t == 0) {
        full.arrive_and_expect(2 * 1024 + 48 + 96 + 4);
        tma_load_for_both(tile + 256 * twin, map, 3 * blockIdx.x, 8, full);
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1], 48, [%2];"
                     ::"r"(here + 4096), "l"(words + 8), "r"(bar) : "memory");
        asm volatile("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes"
                     " [%0], [%1], 96, [%2];"
                     ::"r"(there + 5120), "r"(here + 6144 + 16 * twin), "r"(its_bar) : "memory");
        asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], %1, [%2];"
                     ::"r"(there + 8000), "r"(blockIdx.x), "r"(its_bar) : "memory");
    }
    SHOW
}
__global__ void squares(const unsigned* words, unsigned* out) {
    TILE
    unsigned a = words[t], b = words[t + 200], c = words[t + 400], d = words[t + 600], leads;
    unsigned row = here + 16 * (t ^ 5);
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 "stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0+2048], {%1, %2};"
                 "stmatrix.sync.aligned.m8n8.x1.shared.b16 [%0+4096], {%3};"
                 ::"r"(row), "r"(a), "r"(b), "r"(c), "r"(d) : "memory");
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
                 : "=r"(leads));
    tile[1900 + t] = leads;
    __syncthreads();
    if (t == 0) full.arrive();
    SHOW
}"""
# The box, the swizzle and the corner.
LOADS = [
    ((2, 8, 24), 0, (1, -3, -8)),
    ((1, 16, 64), 128, (0, 5, 16)),
    ((2, 9, 32), 64, (2, 2, 48)),
    ((1, 20, 16), 32, (1, 0, 8)),
    ((1, 12, 32), 128, (1, 1, 0)),
    ((1, 12, 8), 64, (1, 1, 0)),
]
STORES = list(itertools.product(("f2", "f4", "i4"), (0, 1)))


def run_copies(kernels):
    rows, words = [], numbers("f16", 2048, 3)
    cube = lab.to_device(numbers("f16", 3 * 12 * 36, 4).view("f2").reshape(3, 12, 72))
    for box, swizzle, corner in LOADS:
        out, tensor_map = lab.empty(2048, "u4"), lab.tensor_map(cube, box, swizzle)
        kernels["load"][1, 128](words, out, tensor_map, 2 * int(np.prod(box)), *corner)
        rows.append(out.get())
    for dtype, adds in STORES:
        kind = {"f2": "f16", "f4": "f32", "i4": "s32"}[dtype]
        matrix = lab.to_device(numbers(kind, 12 * 40, 5).view(dtype).reshape(12, -1))
        tensor_map = lab.tensor_map(matrix, (8, 128 // matrix.dtype.itemsize), True)
        kernels["store"][1, 128](numbers(kind, 2048, 6), tensor_map, adds, 7, 24)
        rows.append(matrix.get())
    matrix, out = lab.to_device(words.view("f2").reshape(-1, 128)), lab.empty(4 * 2048, "u4")
    kernels["share"][4, 128](words, out, lab.tensor_map(matrix, (8, 64), True))
    rows.append(out.get())
    kernels["squares"][1, 128](words, out := lab.empty(2048, "u4"))
    return np.array([checksums(row) for row in (*rows, out.get())])


LABELS = (*(f"load {load}" for load in LOADS), *(f"store {store}" for store in STORES))


def course_case(name):
    def run(kernels):
        a, b = numbers("f16", 136 * 164, 7), numbers("f16", 328 * 132, 8)
        A, B = (
            lab.to_device(a.view("f2").reshape(136, 328)),
            lab.to_device(b.view("f2").reshape(328, 264)),
        )
        lab.launcher(f"hopper/{name}")(A, B, C := lab.empty((136, 264), "f2"))
        return checksums(C.get())[None]

    return Case(f"hopper_{name}", "__global__ void unused() {}", ("C",), run)


EXACT = [PRODUCTS, Case("bulk_copies", COPIES, (*LABELS, "share", "squares"), run_copies)]
EXACT += map(course_case, KERNELS)
