"""Put a kernel's fault down to the host, where the evidence does."""

import itertools
import math
import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..devices.simulator import Finding, Kind, Rule, paragraphs
from ..display.numerals import counted
from ..errors import Fault, Index3
from ..runtime.launch import Launch
from .context import Context
from .heap import Block
from .jobs import Effects, Job
from .report import Code, Mistake, Stop

_REACH = 1 << 31  # bytes from a pointer, within which an address is taken to come from it
_SLACK = (
    2 << 20
)  # bytes past an array that a GPU seldom notices, since it maps memory in such pages
_ACCUMULATES = re.compile(r"atomic|[-+*]=|\+\+")
_FATAL = {Kind.MISALIGNED: Code.MISALIGNED_ADDRESS, Kind.ASSERT: Code.ASSERT}
NOT_CLEARED = "new device memory is not cleared. It often holds zeros, so the mistake can hide."
SWAP_INPUTS = (
    "for a row-major C = A B, swap A with B and m with n: pass n, m, k, then B with n, A with k, "
    "and C with n."
)


def spelt(extent: Index3) -> str:
    return " x ".join(
        f"{n:,}" for n in extent[: 3 if extent[2] != 1 else 2 if extent[1] != 1 else 1]
    )


def extents(launch: Launch) -> str:
    """A launch's grid and block, and a word if they lack the y that its source goes by."""
    said = f"It had a grid of {spelt(launch.grid)} and blocks of {spelt(launch.block)}."
    if launch.grid[1] == launch.block[1] == 1 and "threadIdx.y" in launch.program.source:
        said += " For two axes, write `dim3(a, b)`, since in C a bare `(a, b)` is just b."
    return said


def whole_numbers(launch: Launch) -> dict[str, int]:
    """Those among its arguments, by name."""
    pairs = zip(launch.program.parameters, launch.args, strict=True)
    return {p.name: int(arg) for p, arg in pairs if isinstance(arg, np.integer) and not p.is_array}


def as_arguments(launch: Launch, number: int) -> str:
    """A number as a product of a launch's arguments, such as "M * N"; "" if it is none."""
    sizes = dict(itertools.islice(whole_numbers(launch).items(), 8))
    products = (itertools.combinations_with_replacement(sizes, count) for count in (1, 2, 3))
    found = (
        n for n in itertools.chain(*products) if math.prod(map(sizes.__getitem__, n)) == number
    )
    return " * ".join(next(found, ()))


def strays(effects: Effects) -> bool:
    """Whether a launch goes outside its arrays."""
    return any(f.rule is Rule.INSIDE_ARRAY for _, f, _ in effects.findings)


def _bad_pointer(c: Context, job: Job, address: int) -> bool:
    """Report the pointer that an address in no array came from, if that can be told."""
    kernel = job.launch.program.name
    if (block := c.heap.near(address)) and block.freed_at:
        c.report_freed(block, f"`{kernel}` uses")
        return True
    strangers = (p for p in job.pointers if not p.block and abs(address - p.address) < _REACH)
    pointer = min(strangers, key=lambda p: abs(address - p.address), default=None)
    given = f"`{kernel}` is given %s for `{pointer.name}`." if pointer else ""
    if variable := c.modules.twin_at(address):
        what = f"`{kernel}` is given the host's address of the device variable `{variable.name}`."
        cure = "use the variable by its name inside the kernel, or call cudaGetSymbolAddress."
    elif pointer and not pointer.address:
        what, cure = given % "a null pointer", "allocate it, and check that cudaMalloc succeeded."
    elif pointer:
        what = given % "a pointer to the host's memory"
        cure = "pass the pointer that cudaMalloc gave, and copy the values there with cudaMemcpy."
    elif any(p.block and p.parameter.dtype is None for p in job.pointers) and 0 < address < 2**48:
        what = f"`{kernel}` follows a pointer that it has read from memory, and that is the host's."
        cure = (
            "a copy of a struct, or of an array of pointers, copies only the addresses. Allocate "
            "and copy each inner array too, or use one flat array."
        )
    else:
        return False
    why = (
        "a kernel can reach only the device's memory. The GPU stops it, and every later call fails."
    )
    c.report.fault(Mistake.HOST_POINTER, job.place, (what, why, cure))
    return True


def _short_allocation(c: Context, job: Job, finding: Finding, block: Block) -> bool:
    assert finding.region
    region, code = finding.region, c.report.sources.code(block.place)
    size = as_arguments(job.launch, block.size)
    # An array that is too small for one element reaches the simulator as plain bytes.
    types = (p.parameter.dtype for p in job.pointers if p.block is block)
    itemsize = max([region.itemsize, *(dtype.itemsize for dtype in types if dtype is not None)])
    is_count = region.reach == block.size * itemsize or (size and region.reach > block.size)
    if is_count and itemsize > 1 and code and "sizeof" not in code:
        words = (
            f"This allocates {counted(block.size, 'byte, which holds', 'bytes, which hold')} "
            f"{counted(block.size // itemsize, 'element')}. "
            f"The launch on {c.report.where(job.place)} uses it as {region.name}, with "
            f"{f'{size} = ' if size else ''}{counted(block.size, 'element')}.",
            "cudaMalloc counts bytes, not elements, so the kernel runs past the end.",
            "multiply the count by the size of one element, as in `n * sizeof(float)`.",
        )
        c.report.fault(Mistake.SIZE_IN_ELEMENTS, block.place, words, job.place)
        return True
    return False


def _unfilled_input(c: Context, job: Job, fault: Fault, finding: Finding, block: Block) -> None:
    assert finding.region
    region, kernel, report = finding.region, job.launch.program.name, c.report
    why = NOT_CLEARED
    reads = f"Line {fault.line} of `{kernel}` reads {c.described(block)}"
    short = [place for place, size in block.uploads.items() if size * region.itemsize == block.size]
    if block.is_variable:
        words = (
            f"`{kernel}` reads the constant `{block.name}`, but nothing has filled it by the "
            f"launch on {report.where(job.place)}.",
            "a __constant__ variable with no initializer holds only zeros, until it is set.",
            f"call cudaMemcpyToSymbol({block.name}, values, bytes) before the launch.",
        )
        report.fault(Mistake.NEVER_UPLOADED, job.place._replace(line=fault.line), words, job.place)
    elif short and finding.facts["written"] * region.itemsize**2 <= block.size:
        words = (
            f"This fills {counted(block.uploads[short[0]], 'byte')}, which is the number of "
            f"elements. {reads}, and it has {block.size:,} bytes.",
            "cudaMemcpy and cudaMemset count bytes, so the rest of the array is never filled.",
            "multiply the count by the size of one element, as in `n * sizeof(float)`.",
        )
        report.fault(Mistake.SIZE_IN_ELEMENTS, short[0], words, block.place)
    else:
        what = f"{reads}, but nothing was ever put in it."
        if written := finding.facts["written"]:
            count = block.size // region.itemsize
            have = "has" if written == 1 else "have"
            what = f"{reads}, but only {written:,} of its {count:,} elements {have} been filled."
        cure = "fill it with cudaMemcpy before the launch. Check that each copy has its own target."
        line = report.sources.code(job.place._replace(line=fault.line))
        if _ACCUMULATES.search(line) and region.original is not None and written:
            cure = (
                "clear that part with cudaMemset, or copy its first values in, before the launch."
            )
        elif written and block.uploads:
            cure = "check how many bytes each copy moves: the count times the size of one element."
        elif block.written_by.line and not block.uploads:
            cure = (
                f"the launch on {report.where(block.written_by)} wrote only that part. Check that "
                "its grid covers the whole array."
            )
        elif region.original is not None:
            cure = "clear it with cudaMemset, or copy its first values in, before the launch."
        places = (block.place, *block.uploads)
        report.fault(Mistake.NEVER_UPLOADED, job.place, (what, why, cure), *places)


def _kernel_fault(
    c: Context, job: Job, fault: Fault, finding: Finding, block: Block | None
) -> None:
    origin = f"The launch is on {c.report.where(job.place)}."
    if block and finding.region and not block.is_variable:
        allocated = f"{counted(block.size, 'byte')} on {c.report.where(block.place)}"
        origin += f" It passes for {finding.region.name} an array that was given {allocated}."
    if "shared_bytes" in fault.message:
        origin += " In a program, shared_bytes is the third value in `<<<grid, block, bytes>>>`."
    message = "\n".join([fault.message, *paragraphs([origin])])
    key = (fault.kind, fault.line, job.launch.program.name)
    c.report.faults.setdefault(key, replace(fault, message=message))


def _fatal_code(finding: Finding) -> Code | None:
    """The error with which a GPU would stop the kernel."""
    if finding.rule is Rule.INSIDE_ARRAY and finding.region and finding.region.space == "global":
        region = finding.region
        is_far = region.reach > region.size + _SLACK or finding.facts["offset"] < -_SLACK
        return Code.ILLEGAL_ADDRESS if is_far else None
    return Code.ILLEGAL_ADDRESS if finding.rule is Rule.KNOWN_ADDRESS else _FATAL.get(finding.kind)


def explain(c: Context, job: Job, effects: Effects) -> None:
    """Report each fault of a launch, as the host's or as the kernel's."""
    has_failed = bool(c.report.faults)
    raced = {block for _, finding, block in effects.findings if finding.kind is Kind.RACE}
    for fault, finding, block in effects.findings:
        c.coming_error = c.coming_error or _fatal_code(finding)
        if finding.rule is Rule.MEMORY_WRITTEN and block:
            # It may follow from a copy or a launch that failed, or from reading too early.
            if not has_failed and block not in raced:
                _unfilled_input(c, job, fault, finding, block)
        elif not (
            (finding.rule is Rule.KNOWN_ADDRESS and _bad_pointer(c, job, finding.facts["address"]))
            or (
                finding.rule is Rule.INSIDE_ARRAY
                and block
                and _short_allocation(c, job, finding, block)
            )
        ):
            _kernel_fault(c, job, fault, finding, block)
    if any(finding.kind in (Kind.ENDLESS, Kind.DEADLOCK) for _, finding, _ in effects.findings):
        raise Stop


def explain_row_major(c: Context, results: Iterable[Block]) -> None:
    """Warn if a kernel has read the arrays of one of cuBLAS's products in the other order."""
    for reading, block in itertools.product(filter(None, c.row_major_readings.values()), results):
        if reading.is_in(block):
            text = (
                f"The launch on {c.report.where(block.written_by)} multiplies these two arrays as "
                "row-major matrices. cuBLAS reads them column by column, so its result is another. "
                f"To compare the two: {SWAP_INPUTS}"
            )
            c.report.warning(Mistake.COLUMN_MAJOR, reading.place, text)


def explain_arguments(c: Context, job: Job) -> None:
    """With no simulation to go by, a pointer argument that leads to no array is a fault."""
    for pointer in job.pointers:
        block = c.heap.near(pointer.address)
        if pointer.address and not pointer.is_field and not (block and block.held):
            _bad_pointer(c, job, pointer.address)
            c.coming_error = Code.ILLEGAL_ADDRESS


def explain_gpu_fault(c: Context, job: Job) -> None:
    words = (
        f"The GPU stopped `{job.launch.program.name}`, most likely at a bad address.",
        "it will now do nothing more for this process, so a notebook's kernel must be restarted.",
        "run the program inside `with lab.trace():`, at a small size, to find the line.",
    )
    c.report.fault(Mistake.FAILED_LAUNCH, job.place, words)
    c.coming_error = Code.ILLEGAL_ADDRESS
