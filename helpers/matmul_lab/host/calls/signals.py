"""A signal in the program: a crash, a touch of memory that it must not use yet, or a limit."""

import re
import signal as signals

from ...devices.simulator import Words
from ...display.numerals import counted
from ..context import OPEN, Context, call
from ..heap import PAGE, Block
from ..process import CALLS_ALLOWANCE, MOST_FILE, MOST_MEMORY, MOST_OUTPUT, Limit
from ..report import Code, Mistake, Stop
from ..sources import Place
from .memory import CALLS_OF

_STACK_REACH = 1 << 32  # bytes below its start, in which a bad address means that it ran out
_NULL_REACH = 1 << 16
_HANDLER_FRAMES = 3  # which lie above the instruction that was interrupted
_ENDED = "the system ends a program that does this."
# Signals go by name, since this module is imported on Windows too, which lacks some of them.
_NAMES = {each.value: each.name for each in signals.Signals}
_CRASHES = {
    "SIGFPE": ("divides an integer by zero", "find out why the divisor is 0."),
    "SIGABRT": (
        "aborts",
        "read the end of its output. The usual causes are a failed `assert`, an exception that "
        "nothing caught, and a `free` after an array has been written past its end.",
    ),
    "SIGILL": ("runs an illegal instruction", "look for a function that lacks its `return`."),
    "SIGXFSZ": (f"writes a file of over {MOST_FILE >> 30} GB", "look for an endless loop."),
}
_USES_A_FILE = re.compile(r"\bf(gets|getc|read|write|scanf|seek|close)\s*\(")
_FREES = re.compile(r"\b(free|delete)\b")
_BAD_ADDRESS = ("SIGSEGV", "SIGBUS")


def report_limit(c: Context, limit: Limit, place: Place) -> None:
    seconds, more = c.process.seconds, "If it only needs longer, raise `seconds`."
    what, cure = {
        Limit.HOST_TIME: (
            f"its host code had run for {seconds:g} s",
            f"check that this loop can end, or use a smaller size. {more}",
        ),
        Limit.CALL_TIME: (
            f"its CUDA calls had taken {CALLS_ALLOWANCE * seconds:g} s",
            f"check that the loop around this can end, or give it less work. {more}",
        ),
        Limit.OUTPUT: (
            f"it had printed {MOST_OUTPUT >> 20} MB",
            "check that this loop can end, or print only a corner of the result.",
        ),
        Limit.MEMORY: (
            f"it held over {MOST_MEMORY >> 30} GB of the host's memory",
            "look for an allocation inside a loop, or use a smaller size.",
        ),
    }[limit]
    why = "that is the limit for a program here. A loop that never ends is the usual cause."
    c.report.fault(Mistake.LIMIT, place, (f"The program was stopped because {what}.", why, cure))


def report_crash(c: Context, number: int, place: Place, address: int | None = None) -> None:
    does, cure = "uses memory that is not its own", "check the index, and the array's size."
    if (name := _NAMES.get(number)) in _CRASHES:
        does, cure = _CRASHES[name]
    elif name not in _BAD_ADDRESS:
        does, cure = f"gets the signal {signals.strsignal(number)!r}", "find what sends it."
    elif address is not None and address < _NULL_REACH:
        does, cure = (
            "uses a pointer that is null or was never set",
            "allocate, and check that that worked.",
        )
        if _USES_A_FILE.search(code := c.report.sources.code(place)):
            cure = "check what `fopen` returned. It is null if the file is not in this folder."
        elif "argv[" in code:
            cure = "give the program the argument that it reads here. `argc` says how many it has."
    elif address is not None and 0 < c.stack - address < _STACK_REACH:
        does = "runs out of stack"
        cure = "take large arrays from `malloc` or `std::vector`, and check that recursion ends."
    words = (f"The host {does}.", _ENDED, cure)
    c.report.fault(Mistake.CRASH, place, words)


def _report_early_use(c: Context, block: Block, address: int) -> None:
    """A page has trapped. Unless the very byte is in use, its neighbour was, and all is well."""
    offset, pending = address - block.address, c.timeline.pending
    # A read of the host's clashes only with a write, so that is the one to name.
    for key, access in sorted(pending.items(), key=lambda item: not item[1].is_write):
        is_guarded = access.block is block and (access.is_write or access.is_copy)
        if is_guarded and access.first <= offset <= access.last:
            work = "copy" if access.is_copy else "kernel"
            words: Words = (
                f"The host {'uses' if access.is_write else 'changes'} {c.described(block)}, while "
                f"the {work} on {c.report.where(access.place)} may still be "
                f"{'writing' if access.is_write else 'reading'} it.",
                f"{'an asynchronous copy' if access.is_copy else 'a launch'} returns before its "
                "work is done. The values are right only if the GPU happens to be quicker.",
                "wait first, with cudaStreamSynchronize on its stream, or cudaDeviceSynchronize.",
            )
            c.report.fault(Mistake.NOT_WAITED_FOR, c.place, words, access.place, block.place)
            del pending[key]
    c.channel.protect(address - address % PAGE, PAGE, OPEN)


def _report_device_pointer(c: Context, block: Block) -> None:
    words = (
        f"The host reads or writes through a pointer to {c.described(block)}.",
        "that is the device's memory. The host cannot reach it, and the program crashes.",
        "copy it to a host array with cudaMemcpy, and use that; or allocate it with "
        "cudaMallocManaged. Give it to cudaFree, never to `free`.",
    )
    c.report.fault(Mistake.DEVICE_POINTER, c.place, words, block.place)


def _report_wrong_free(c: Context, block: Block) -> None:
    made_by, freed_by = CALLS_OF[block.space]
    words = (
        f"The host's own `free` or `delete` is given {c.described(block)} by {made_by}.",
        "that memory is CUDA's, so the C library crashes on it.",
        f"use {freed_by}.",
    )
    c.report.fault(Mistake.CRASH, c.place, words, block.place)


def _report_overrun(c: Context, block: Block) -> None:
    words = (
        f"The host goes past the end of {c.described(block)}, with {counted(block.size, 'byte')}.",
        _ENDED,
        "check the index, and the size in that allocation, which counts bytes and not elements.",
    )
    c.report.fault(Mistake.CRASH, c.place, words, block.place)


@call
def signal(c: Context, number: int, address: int, *frames: int) -> Code:
    """The program goes on if this succeeds. Otherwise the signal takes its course."""
    # Each caller's address is that of the instruction after its call.
    own = frames[_HANDLER_FRAMES:]
    c.place = c.lines.first_known([*own[:1], *(frame - 1 for frame in own[1:])])
    is_bad_address = _NAMES.get(number) in _BAD_ADDRESS
    # `free` looks at the bytes just before the pointer that it is given.
    found = c.heap.at(address) or c.heap.at(address + 16) or c.heap.near(address)
    block = found if is_bad_address else None
    if c.process.exceeded:
        report_limit(c, c.process.exceeded, c.place)
        raise Stop
    if is_bad_address and (registered := c.registered_at(address)):
        _report_early_use(c, registered, address)
        return Code.SUCCESS
    if block and block.freed_at:
        c.report_freed(block, "The host uses")
    elif (
        block
        and block.mirror is not None
        and address < block.address
        and _FREES.search(c.report.sources.code(c.place))
    ):
        _report_wrong_free(c, block)
    elif block and block.mirror is None:
        _report_device_pointer(c, block)
    elif block and 0 <= address - block.address < block.mapped_bytes:
        _report_early_use(c, block, address)
        return Code.SUCCESS
    elif block and address > block.address:
        _report_overrun(c, block)
    else:
        report_crash(c, number, c.place, address)
    return Code.LAUNCH_FAILURE


@call
def device_only(c: Context) -> None:
    words = (
        "The host calls this function, which is marked `__device__`.",
        "only a kernel can call one, and nvcc would not compile this program.",
        "mark it `__host__ __device__`, if both need it.",
    )
    c.report.fault(Mistake.CRASH, c.place, words)
    raise Stop
