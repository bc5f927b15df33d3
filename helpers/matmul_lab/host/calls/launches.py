"""Launches, and the calls that ask about a kernel."""

import math
import operator
import struct

import numpy as np

from ...compiler.program import Program
from ...devices.simulator import SIMULATOR
from ...errors import Index3, Unsupported
from ...launch.extents import LIMITS
from ...runtime import resources, specs
from ...runtime.launch import Launch
from ...runtime.specs import DEFAULT_SHARED_BYTES, MOST_THREADS, WARP, GpuSpec
from .. import running
from ..context import Context, call, signed
from ..diagnoses import spelt
from ..jobs import POINTER_BYTES, job_of, size_of
from ..modules import Function
from ..report import Code, Failure, Mistake

_MOST_DYNAMIC_BYTES = 8  # cudaFuncAttributeMaxDynamicSharedMemorySize
_LARGE_CLUSTERS = 14  # cudaFuncAttributeNonPortableClusterSizeAllowed


def _function(c: Context, handle: int) -> Function:
    if handle not in c.modules.functions:
        what = "This is not a `__global__` function."
        raise c.refuse(Code.INVALID_DEVICE_FUNCTION, what, "pass the kernel's name.")
    return c.modules.functions[handle]


def _flaw(
    c: Context, function: Function, grid: Index3, block: Index3, shared_bytes: int
) -> tuple[Code, str, str] | None:
    """Why a GPU would refuse a launch: its code, what is wrong, and the cure."""
    program = c.modules.program(function)
    static_bytes, most_threads = (c.gpu or SIMULATOR).block_limits(program)
    threads, code = math.prod(block), Code.INVALID_VALUE
    for name, extent in (("grid", grid), ("block", block)):
        if 0 in extent:
            cure = "round up, as in `(n + threads - 1) / threads`. Plain `/` rounds down."
            return code, f"its {name} of {spelt(extent)} is empty", cure
    if threads > MOST_THREADS:
        shape, usual = ("", "256") if threads == block[0] else (f" of {spelt(block)}", "16 x 16")
        return (
            code,
            f"its block{shape} has {threads:,} threads, and the most is {MOST_THREADS:,}",
            f"use a smaller block, such as {usual}, and more blocks. The grid comes first.",
        )
    for name, extent in (("grid", grid), ("block", block)):
        if any(map(operator.gt, extent, LIMITS[name])):
            what = f"its {name} is {spelt(extent)}, and the most is {spelt(LIMITS[name])}"
            return code, what, "put the longest axis on x."
    allowed = function.dynamic_bytes
    allowed = DEFAULT_SHARED_BYTES - static_bytes if allowed is None else allowed
    if shared_bytes > allowed:
        return (
            code,
            f"it asks for {shared_bytes:,} bytes of shared memory, and may have {allowed:,}",
            "use smaller tiles, or ask for more with cudaFuncSetAttribute.",
        )
    if what := resources.register_shortage(program, _spec(c, program), threads):
        return Code.OUT_OF_RESOURCES, what, f"use {resources.register_cure(threads)}"
    if threads > most_threads:
        what = f"its __launch_bounds__ allow {most_threads} threads, not {threads}"
        return code, what, "use a smaller block."
    return None


def _cluster_flaw(
    c: Context, function: Function, grid: Index3, cluster: Index3, declared: Index3 | None
) -> tuple[Code, str, str] | None:
    code, blocks = Code.INVALID_CLUSTER_SIZE, math.prod(cluster)
    if blocks > 1 and c.gpu and c.gpu.spec.arch < specs.H100.arch:
        return code, f"the {c.gpu.name} has no clusters", "run it on an H100, or in the simulator."
    if declared and cluster != declared:
        what = f"its cluster is {spelt(cluster)}, and its __cluster_dims__ are {spelt(declared)}"
        return code, what, "give the cluster's shape in only one of the two places."
    if not blocks:
        return code, f"its cluster of {spelt(cluster)} is empty", "set all of x, y and z."
    if any(map(operator.mod, grid, cluster)):
        what = f"its grid of {spelt(grid)} is not a multiple of its cluster of {spelt(cluster)}"
        return code, what, "round the grid up along each axis. It counts blocks, not clusters."
    if blocks > function.most_in_cluster:
        return (
            code,
            f"its cluster has {blocks} blocks, and may have {function.most_in_cluster}",
            f"use a smaller cluster. An H100 allows {specs.LARGEST_CLUSTER} blocks, once the "
            "kernel has cudaFuncAttributeNonPortableClusterSizeAllowed.",
        )
    return None


@call
def launch(c: Context, handle: int, addresses: int, *shape: int) -> None:
    function = _function(c, handle)
    gx, gy, gz, bx, by, bz, shared_bytes, stream_handle, *attributes = shape
    is_cooperative, has_cluster, cx, cy, cz = attributes
    grid, block, stream = (gx, gy, gz), (bx, by, bz), c.stream(stream_handle)
    program = c.modules.program(function)
    declared = resources.declared_cluster(program)
    cluster = (cx, cy, cz) if has_cluster else declared
    flaw = _flaw(c, function, grid, block, shared_bytes)
    flaw = flaw or (cluster and _cluster_flaw(c, function, grid, cluster, declared))
    if not flaw and not is_cooperative and resources.has_grid_barrier(program):
        cure = "launch it with cudaLaunchCooperativeKernel, and not with <<<...>>>."
        flaw = Code.INVALID_VALUE, "its grid.sync() needs a cooperative launch", cure
    if flaw:
        what = c.failed_launches[c.place] = f"`{program.name}` never runs: {flaw[1]}."
        why = "a launch returns nothing, so it fails in silence unless cudaGetLastError() is asked."
        c.report.fault(Mistake.FAILED_LAUNCH, c.place, (what, why, flaw[2]))
        raise Failure(flaw[0])
    size = POINTER_BYTES * len(program.parameters)
    pointers = c.channel.read(addresses, size).view(np.uint64).tolist() if size else []
    arguments = [
        c.channel.read(pointer, size_of(parameter)).tobytes()
        for pointer, parameter in zip(pointers, program.parameters, strict=True)
    ]
    variables = c.modules.of_unit(function.unit)
    blocks = [c.modules.block(variable) for variable in variables]
    size = math.prod(cluster or ())
    if size == 1 or (declared and size <= specs.PORTABLE_CLUSTER):  # an ordinary launch will do
        cluster = None
    bare = Launch(program, grid, block, shared_bytes, (), cluster=cluster)
    job = job_of(bare, arguments, c.place, c.heap, blocks, c.tensor_maps)
    if not c.gpu:
        job = job.for_simulator()
    for pointer in (p for p in job.pointers if c.registered_at(p.address)):
        raise Unsupported(f"`{pointer.name}` is registered memory, which only a copy can use here.")
    if not c.coming_error:
        running.run(c, job, stream, [variable for variable in variables if variable.is_managed])


def _spec(c: Context, program: Program) -> GpuSpec:
    """The simulator answers for the oldest GPU that could run the kernel."""
    return c.gpu.spec if c.gpu else resources.oldest_for(program)


@call
def function_set_attribute(c: Context, handle: int, attribute: int, value: int) -> None:
    function = _function(c, handle)
    if attribute == _LARGE_CLUSTERS:
        function.most_in_cluster = specs.LARGEST_CLUSTER if value else specs.PORTABLE_CLUSTER
    if attribute == _MOST_DYNAMIC_BYTES:
        static_bytes, _ = (c.gpu or SIMULATOR).block_limits(c.modules.program(function))
        most = c.gpu.spec.block_shared_bytes if c.gpu else specs.SHARED_BYTES_OF_ANY_GPU
        if not 0 <= signed(value) <= most - static_bytes:
            what = f"This asks for {signed(value):,} bytes, and a block may have {most:,} in all."
            raise c.refuse(Code.INVALID_VALUE, what, "use smaller tiles.")
        function.dynamic_bytes = signed(value)


@call
def function_attributes(c: Context, result: int, handle: int) -> None:
    program = c.modules.program(function := _function(c, handle))
    spec, (static_bytes, most_threads) = (
        _spec(c, program),
        (c.gpu or SIMULATOR).block_limits(program),
    )
    needs = resources.resources(program, spec, WARP, 0)
    most_threads = min(most_threads, resources.most_threads(needs.registers, spec))
    dynamic_bytes = function.dynamic_bytes or DEFAULT_SHARED_BYTES - static_bytes
    sizes = static_bytes, needs.local_bytes, most_threads, needs.registers, dynamic_bytes
    c.heap.put(result, struct.pack("QQiiiii", *sizes, spec.arch, spec.arch))


@call
def active_blocks(c: Context, result: int, handle: int, threads: int, shared_bytes: int) -> None:
    program = c.modules.program(_function(c, handle))
    if signed(threads) < 1:
        raise Failure(Code.INVALID_VALUE)
    needs = resources.resources(program, _spec(c, program), signed(threads), shared_bytes)
    c.heap.put(result, np.int32(needs.blocks_per_sm if threads <= MOST_THREADS else 0))


@call
def best_block(
    c: Context, grid: int, block: int, handle: int, shared_bytes: int, most: int
) -> None:
    """The largest block that keeps the most warps on a multiprocessor."""
    program = c.modules.program(_function(c, handle))
    spec, (_, most_threads) = _spec(c, program), (c.gpu or SIMULATOR).block_limits(program)
    most = min(most or MOST_THREADS, most_threads)
    sizes = [most, *range((most - 1) // WARP * WARP, 0, -WARP)]
    fits = (resources.resources(program, spec, threads, shared_bytes) for threads in sizes)
    best = max(fits, key=lambda fit: fit.blocks_per_sm * fit.threads_per_block)
    c.heap.put(grid, np.int32(best.blocks_per_sm * spec.multiprocessors))
    c.heap.put(block, np.int32(best.threads_per_block))


@call
def cluster_occupancy(c: Context, result: int, handle: int, wants_size: int, *shape: int) -> None:
    """The most blocks in a cluster, or else the most clusters that can be resident at once."""
    program = c.modules.program(function := _function(c, handle))
    bx, by, bz, shared_bytes, has_cluster, cx, cy, cz = shape
    declared, most = resources.declared_cluster(program), function.most_in_cluster
    cluster = (cx, cy, cz) if has_cluster else declared or (1, 1, 1)
    if wants_size:
        found = math.prod(declared) if declared else most
        found = 0 if c.gpu and c.gpu.spec.arch < specs.H100.arch else found
    elif _cluster_flaw(c, function, cluster, cluster, declared):
        raise Failure(Code.INVALID_CLUSTER_SIZE)
    elif flaw := _flaw(c, function, cluster, (bx, by, bz), shared_bytes):
        raise Failure(flaw[0])
    elif c.gpu:
        launch = Launch(program, cluster, (bx, by, bz), shared_bytes, (), cluster=cluster)
        found = c.gpu.resident_clusters(launch)
    else:
        spec = _spec(c, program)
        needs = resources.resources(program, spec, bx * by * bz, shared_bytes)
        found = needs.blocks_per_sm * spec.multiprocessors // math.prod(cluster)
    c.heap.put(result, np.int32(found))
