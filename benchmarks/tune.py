"""Fit the estimates by which `lab.matmul` chooses a kernel, and store them in variants.json.

    python benchmarks/tune.py needs          # each variant's tile, threads and shared memory
    python benchmarks/tune.py time FILE      # on an H100: time the likely ways to do many products
    python benchmarks/tune.py fit FILE       # fit each variant's traits to those times; needs SciPy

A first fit holds a third of the products out, and reports on those: how much slower the chosen way
is than the best that was timed. What is stored comes from a second fit, to all of them.
"""

import collections
import functools
import json
import math
import multiprocessing
import random
import statistics
import sys
import zlib
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import matmul_lab as lab
from matmul_lab.checking.dry_runs import launches_on
from matmul_lab.gemm import choice, parts, plans, speeds, variants
from matmul_lab.gemm.forms import Product
from matmul_lab.gemm.sources import constants_of
from matmul_lab.launch import devices
from matmul_lab.runtime import calibrations
from matmul_lab.runtime.memory import Fill
from matmul_lab.timing import clock

# For each type: how many random products, what their sides are multiples of, and their most work.
DRAWS = {
    "float32": (200, (1, 4, 4, 32, 64), 2e10),
    "float16": (170, (1, 8, 64, 64, 128), 1e11),
    "float64": (60, (1, 4, 32, 64), 1e10),
}
# And how many large ones, with their longest side.
LARGE = {
    "float32": (45, (1, 4, 128), 5500),
    "float16": (36, (1, 8, 128), 8000),
    "float64": (9, (1, 4, 64), 4000),
}
LAYERS = {"float32": 45, "float16": 60, "float64": 12}  # skinny, and mostly too large for L2
SQUARES = (64, 128, 256, 384, 512, 768, 1000, 1024, 1280, 1536, 2048, 2560, 3072, 4096)
SKINNY = [(rows, 4096, 4096) for rows in (16, 64, 128)]
SKINNY += [(4096, 16, 4096), (64, 64, 65536), (32, 11008, 4096)]
SHORT = {"float32": 25, "float16": 25}  # a large, ragged result, from a short sum
LIKELY = 2  # a way is timed if its estimate is within this factor of the least of its kernel's
USUAL = np.array(
    variants.Traits(1.2, 0.3, 0.1, 0.3, 0.5, 1, 1.7, 1, 0.2, 1, 1)
)  # the fit leans towards it
LONG = 1e5  # ns: longer products count for more, since their ways differ by little
NEAR = 1.2  # a way that took longer than this, over the best of its kind, counts for less


def products():
    rng = random.Random(0)
    for name, (count, units, most) in DRAWS.items():
        dtype = np.dtype(name)
        yield from (Product(*shape, dtype) for shape in [*((n, n, n) for n in SQUARES), *SKINNY])
        while count:
            unit = rng.choice(units)
            powers = (
                rng.uniform(2, 14) if rng.random() < 0.4 else rng.uniform(7.5, 12.5) for _ in "MNK"
            )
            shape = [unit * math.ceil(2**power / unit) for power in powers]
            if 2e5 < math.prod(shape) < most:
                count -= 1
                yield Product(*shape, dtype)
    for name, (count, units, longest) in LARGE.items():
        for _ in range(count):
            unit = rng.choice(units)
            shape = [unit * math.ceil(rng.uniform(1200, longest) / unit) for _ in "MNK"]
            yield Product(*shape, np.dtype(name))
    for name, count in LAYERS.items():
        for _ in range(count):
            few = math.ceil(2 ** rng.uniform(0, 5)) * 8
            many, K = (128 * rng.randint(16, 68) for _ in "NK")
            yield Product(*rng.choice([(few, many)] * 2 + [(many, few)]), K, np.dtype(name))
    for name, count in SHORT.items():
        for _ in range(count):
            M, N = (rng.randint(1000, 5000) for _ in "MN")
            yield Product(M, N, rng.randint(20, 300), np.dtype(name))


def store(new):
    rows = ",\n".join(json.dumps(asdict(variant)) for variant in new)
    variants.PATH.write_text(f"[\n{rows}\n]\n", encoding="utf-8")


def with_needs(variant):
    T = parts.c_type(np.dtype(variant.types[0]))
    types = {"T": T} if variant.file.startswith("matmul/") else {"T": T, "OUT": T}
    kernel = parts.course_kernel(variant.file, **types, **variant.settings)
    c = constants_of(kernel)
    threads = kernel.constant("THREADS")
    needs = kernel.resources("H100", threads)
    warps_each = 65536 // 4 // (256 * lab.cdiv(needs.registers, 8))
    return replace(
        variant,
        tile=(c["BM"], c["BN"], c.get("BK", parts.BOX)),
        threads=threads,
        shared_bytes=needs.shared_bytes + c.get("SHARED_BYTES", 0),
        blocks=4 * 32 * warps_each // threads,
    )


def likely(product, target):
    ways = list(choice.ways(product, target))
    least = {}
    for way in ways:
        least[way.variant.name] = min(way.nanoseconds, least.get(way.variant.name, math.inf))
    return [way for way in ways if way.nanoseconds < LIKELY * least[way.variant.name]]


def time_share(share, shares, turn, done):
    """Time some of the variants. Many processes compile at once, and then take turns on the GPU."""
    gpu, target, ours = devices.gpu(), speeds.target(), variants.variants()[share::shares]
    wanted = [p for p in products() if (p.dtype.name, *p[:3]) not in done]
    work = [(p, way) for p in wanted for way in likely(p, target) if way.variant in ours]
    rng = np.random.default_rng(0)
    stock = rng.standard_normal(4_194_301, np.float32)

    @functools.cache
    def numbers(dtype):
        return gpu.memory.adopt(gpu.cupy.tile(gpu.cupy.asarray(stock.astype(dtype)), 40))

    def arrays(product):
        (M, N, K, dtype, *_), skip = product, 80 * 2**20
        out = gpu.memory.allocate((M, N), dtype, Fill.ANYTHING)
        return numbers(dtype).part(0, (M, K)), numbers(dtype).part(skip, (K, N)), out

    runs = [plans.prepare(way, product, target) for product, way in work]
    for (product, _), run in zip(work, runs, strict=True):
        for launch in launches_on(run, arrays(product)):
            launch.program.cubin(gpu.spec.arch)
    turn.barrier.wait()
    with turn.lock:
        rows = []
        for (product, way), run in zip(work, runs, strict=True):
            launch = functools.partial(run, *arrays(product))
            launch()
            count = max(1, min(12, int(3e5 / way.nanoseconds)))
            issue = clock.batch(gpu, launch, 1, 0)[1]
            seconds = min(clock.batch(gpu, launch, count, issue)[0] for _ in range(2))
            row = product.dtype.name, *product[:3], str(way.variant), way.parts, way.copies
            rows.append((*row, round(1e9 * seconds)))
        return rows


def time_all(path):
    """Add to the file the products that it lacks."""
    rows = json.loads(path.read_bytes()) if path.exists() else []
    shares, context = multiprocessing.cpu_count(), multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(shares) as pool:
        turn = SimpleNamespace(lock=manager.Lock(), barrier=manager.Barrier(shares))
        jobs = [(share, shares, turn, {tuple(row[:4]) for row in rows}) for share in range(shares)]
        rows += [row for part in pool.starmap(time_share, jobs, 1) for row in part]
    path.write_text(json.dumps(rows), encoding="utf-8")


def kind_of(variant):
    """Variants of one kind run on the same GPUs, so they are always rivals."""
    return "ordinary" if variant.file.startswith("matmul/") else variant.name


def estimate(way, variant, product):
    copying, kernel = choice.costs_of(variant, product, way.copies, h100())
    return copying + kernel.with_parts(way.parts)


@functools.cache
def h100():
    speed = speeds.calibrated(calibrations.find("H100"))
    return speeds.Target(speed, True, speed.spec.block_shared_bytes)


@functools.cache
def times_in(path):
    """For each product, its ways with their real times."""
    timed = collections.defaultdict(list)
    known = {
        (str(variant), name): variant for variant in variants.variants() for name in variant.types
    }
    for name, M, N, K, label, count, copies, time in json.loads(path.read_bytes()):
        if variant := known.get((label, name)):
            way = choice.Way(time, variant, count, tuple(copies))
            timed[Product(M, N, K, np.dtype(name))].append(way)
    return timed


def is_held_out(product):
    return zlib.crc32(str(product[:3]).encode()) % 3 == 0


def fitted_traits(path, number, holds_out):
    from scipy.optimize import least_squares

    variant, rows, weights = variants.variants()[number], [], []
    for product, ways in times_in(path).items():
        rivals = [way.nanoseconds for way in ways if kind_of(way.variant) == kind_of(variant)]
        for way in ways:
            if way.variant is variant and not (holds_out and is_held_out(product)):
                rows.append((product, way))
                nearness = 1 if way.nanoseconds < NEAR * min(rivals) else 0.2
                weights.append(nearness * np.clip(way.nanoseconds / LONG, 1, 12))

    def errors(traits):
        trial = replace(variant, traits=variants.Traits._make(traits.tolist()))
        ratios = [estimate(way, trial, product) / way.nanoseconds for product, way in rows]
        return [*(np.log(ratios) * weights), *(0.01 * (traits - USUAL))]

    # Few products tell these apart, so they are kept from what no kernel could do.
    floor = variants.Traits._make([0] * len(USUAL))._replace(
        arithmetic=0.6 if variant.name == "any_tile" else 1, loads=0.1, start=0.5
    )
    options = {"loss": "soft_l1", "f_scale": 0.05, "ftol": 1e-3}
    found = least_squares(errors, USUAL, bounds=(floor, np.inf), **options).x
    return variants.Traits._make(found.round(3).tolist())


def fit(path):
    def refitted(holds_out):
        jobs = [(path, number, holds_out) for number in range(len(variants.variants()))]
        pairs = zip(variants.variants(), pool.starmap(fitted_traits, jobs, 1), strict=True)
        return {variant: replace(variant, traits=traits) for variant, traits in pairs}

    with multiprocessing.Pool() as pool:
        trial, final = refitted(True), refitted(False)
    losses = collections.defaultdict(list)
    for product, ways in times_in(path).items():
        if is_held_out(product):
            times = {estimate(way, trial[way.variant], product): way.nanoseconds for way in ways}
            losses[product.dtype].append(times[min(times)] / min(w.nanoseconds for w in ways) - 1)
    for dtype, found in losses.items():
        mean, worst = statistics.mean(found), max(found)
        print(f"{dtype}, {len(found)} held out: {mean:.1%} slower, and {worst:.0%} at worst")
    store(final.values())


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["needs"]:
            store([*map(with_needs, variants.variants())])
        case ["time", file]:
            time_all(Path(file))
        case ["fit", file]:
            fit(Path(file))
        case _:
            sys.exit(__doc__)
