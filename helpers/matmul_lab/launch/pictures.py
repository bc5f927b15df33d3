"""Gather the records for a trace's pictures, and hand them to `display`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..compiler.debug_info import DebugInfo, of_cuda
from ..compiler.numba_cuda import NumbaProgram
from ..compiler.program import Program
from ..devices.ptx.opcodes import Role
from ..devices.simulator import (
    SIMULATOR,
    Executable,
    Region,
    Rule,
    checking_build,
    listed,
    load,
    spell,
)
from ..devices.simulator.analyses.contents import Contents
from ..devices.simulator.analyses.counts import counting
from ..devices.simulator.analyses.replays import (
    ActiveLanes,
    FirstRequests,
    Reads,
    Request,
    Touches,
    for_each_element,
)
from ..devices.simulator.analyses.schedule import Schedule
from ..devices.simulator.analyses.steps import follow
from ..display import cells as cell_pictures
from ..display import divergence, listing, schedules, timelines, warp_requests
from ..display import steps as step_listing
from ..display.canvas import Canvas
from ..display.notebook import Shown
from ..display.numerals import counted
from ..errors import Index3, InputError
from ..runtime.launch import Launch
from ..runtime.memory import Array
from ..runtime.specs import WARP
from .traced import Traced

_MOST_CELLS = 1 << 20
_MOST_STEPS = 17
_MOST_REQUESTS = 4
_MOST_LINES = 40
_UNITS = {Role.BULK_COPY: "the copy engine", Role.ASYNC_PRODUCT: "a wgmma"}


def _launch(traced: Traced) -> Launch:
    launch = traced.inputs
    if not launch or any(pointer.buffer.size > _MOST_CELLS for pointer in launch.pointers()):
        raise InputError(
            f"Pictures need arrays of at most {_MOST_CELLS:,} elements, and 32 MB in one trace. "
            "Trace a smaller launch; 64 x 64 shows the pattern best."
        )
    return launch


def _number(what: str, place: Any, extent: Index3) -> int:
    """A block or a thread, given by its number or as (x, y, z), as its number."""
    try:
        if isinstance(place, tuple | list):
            return int(np.ravel_multi_index((*place, *[0] * (3 - len(place)))[::-1], extent[::-1]))
        return int(np.ravel_multi_index((place,), (math.prod(extent),)))
    except (ValueError, TypeError):
        last = spell(math.prod(extent) - 1, extent)
        raise InputError(
            f"There is no {what} {place!r} in this launch. The last is {last}."
        ) from None


def _warp(launch: Launch, warp: int) -> int:
    return _number("warp", warp, (launch.warps, 1, 1))


def _grid(region: Region, values: Array) -> Array:
    """A region's elements as rows and columns. A long flat array is folded."""
    if len(region.shape) > 1:
        return values.reshape(-1, region.shape[-1])
    width = len(values) if len(values) <= 128 else 2 ** math.ceil(math.log2(len(values)) / 2)
    return np.pad(values, (0, -len(values) % width)).reshape(-1, width)


def _panels(
    regions: Sequence[Region], marks: dict[Region, Array], values: dict[Region, Array] | None = None
) -> list[cell_pictures.Panel]:
    panels = []
    for region in regions:
        cells = _grid(region, marks.get(region, for_each_element(region, np.uint8)))
        numbers = (values or {}).get(region)
        fits = numbers is not None and numbers.size == cells.size
        shaped = numbers.reshape(cells.shape) if numbers is not None and fits else None
        panels.append(cell_pictures.Panel(region.name, cells, region.space, shaped))
    return panels


def source(traced: Traced) -> Shown:
    program = traced.program
    notes = {
        line: listing.LineNote(
            c.global_load_requests + c.global_store_requests,
            c.global_load_sectors + c.global_store_sectors,
            c.shared_load_requests + c.shared_store_requests,
            c.bank_conflicts,
        )
        for line, c in traced.outcome.counts.by_line.items()
    }
    lines = [each.line for each in load(program.ptx()).instructions if each.line]
    return listing.annotate(program.source, min(lines, default=1), max(lines, default=0), notes)


def cells(traced: Traced, block: Any, warp: int | None, thread: Any) -> Canvas:
    launch = _launch(traced)
    number = _number("block", block, launch.grid)
    who, threads = f"block {spell(number, launch.grid)}", range(launch.threads)
    if thread is not None:
        one = _number("thread", thread, launch.block)
        who, threads = f"thread {spell(one, launch.block)} of {who}", range(one, one + 1)
    elif warp is not None:
        first = _warp(launch, warp) * WARP
        who, threads = f"warp {warp} of {who}", range(first, first + WARP)
    touches = Touches(number, threads)
    SIMULATOR.replay(launch, checking_build(launch.program), touches, np.array([number]))
    arrays = [region for region in touches.regions if region.space == "global"]
    return cell_pictures.touched(launch.program.name, who, _panels(arrays, touches.phases[0].marks))


def reads(all_traced: Sequence[Traced]) -> Canvas:
    rows = []
    for launch in map(_launch, all_traced):
        watcher = Reads()
        SIMULATOR.replay(launch, load(launch.program.ptx()), watcher, np.arange(launch.blocks))
        regions = sorted(watcher.times, key=lambda region: region.rank)
        rows.append((launch.program.name, _panels(regions, watcher.times)))
    if not all(panels for _, panels in rows):
        raise InputError("This launch reads nothing from global memory.")
    return cell_pictures.read_counts(rows)


def _with_names(program: Program, unrolled: bool) -> tuple[Executable, DebugInfo]:
    """A checking build, with what is known of its variables."""
    if not (build := checking_build(program)).is_checking:
        return build, DebugInfo(program.ptx())
    info = program.debug_info if isinstance(program, NumbaProgram) else of_cuda(program.ptx(True))
    return load(info.ptx, checking=True, unrolled=unrolled), info


def phases(traced: Traced, block: Any) -> Shown:
    launch = _launch(traced)
    number = _number("block", block, launch.grid)
    build, info = _with_names(launch.program, unrolled=True)
    contents = Contents(launch, build, info)
    touches = Touches(number, range(launch.threads), _MOST_STEPS, contents)
    SIMULATOR.replay(launch, build, touches, np.array([number]), contents.layout)
    if not touches.barrier_lines:
        raise InputError(
            f"`{launch.program.name}` has no barrier, and so no phases. Try show_cells."
        )
    regions = sorted(touches.regions, key=lambda region: region.space)
    ends = [
        f"up to the barrier on line {n}" for n in touches.barrier_lines[: len(touches.phases) - 1]
    ]
    more = len(touches.barrier_lines) - len(ends)
    ends.append(f"all the rest, with {counted(more, 'more barrier')}" if more else "to the end")
    steps = [(end, _panels(regions, *each)) for end, each in zip(ends, touches.phases, strict=True)]
    return cell_pictures.stepper(
        f"{launch.program.name}, block {spell(number, launch.grid)}", steps
    )


def steps(traced: Traced, block: Any, thread: Any) -> Shown:
    launch, namer = _launch(traced), traced.outcome.namer
    who = _number("block", block, launch.grid), _number("thread", thread, launch.block)
    program, notes = launch.program, []
    build, info = _with_names(program, unrolled=False)
    if not info.held:
        notes.append("This build has no names for its variables, and may run lines out of order.")
    if faults := traced.outcome.faults:
        kinds = listed(list(dict.fromkeys(f"{f.kind} on line {f.line}" for f in faults)))
        notes.append(f"This launch is faulty ({kinds}), so a GPU may give other values.")
    title = f"In {program.name}, {namer.who(who)}"
    return step_listing.listing(title, program.source, follow(launch, build, info, who), notes)


def lanes(traced: Traced, block: Any, warp: int) -> Canvas:
    launch = _launch(traced)
    number = _number("block", block, launch.grid)
    watcher = ActiveLanes(number, _warp(launch, warp))
    as_written = checking_build(launch.program, unrolled=False)
    SIMULATOR.replay(launch, as_written, watcher, np.array([number]))
    steps = [
        divergence.Step(line, traced.outcome.namer.code(line), active)
        for line, active in watcher.steps[:_MOST_LINES]
    ]
    who = f"warp {warp} of {launch.program.name}"
    return divergence.active_lanes(who, steps, len(watcher.steps) - len(steps))


def waits(traced: Traced, block: Any) -> Canvas:
    launch = _launch(traced)
    executable, number = load(launch.program.ptx()), _number("block", block, launch.grid)
    SIMULATOR.replay(
        launch, executable, watcher := Schedule(number, executable), np.array([number])
    )
    who = f"block {spell(number, launch.grid)} of {launch.program.name}"
    return schedules.waits(who, watcher.rows(), traced.outcome.namer.code)


def _drawn(request: Request, names: dict[str, str]) -> warp_requests.Request:
    rows, is_load = request.addresses[None, :], request.kind == "read"
    if request.region.space == "global":
        cost, conflicts = int(counting.distinct(rows // counting.SECTOR).sum()), 0
    else:
        needed, phases = counting.wavefronts_by_warp(rows, request.width, is_load)
        cost, conflicts = int(needed.sum()), int((needed - phases).sum())
    name = names.get(request.region.name, request.region.name)
    what = f"line {request.line}, {'load from' if is_load else 'store to'} {name}"
    return warp_requests.Request(what, request.addresses, request.width, cost, conflicts)


def requests(traced: Traced, space: str, line: int | None, block: Any, warp: int) -> Canvas:
    launch = _launch(traced)
    executable, checking = load(launch.program.ptx()), checking_build(launch.program)
    number = _number("block", block, launch.grid)
    watcher = FirstRequests(space, number, _warp(launch, warp), executable)
    SIMULATOR.replay(launch, executable, watcher, np.array([number]))
    found = [each for each in watcher.found.values() if line in (None, each.line)]
    if not found:
        lines = sorted({each.line for each in watcher.found.values()})
        advice = f" on line {line}. Try one of the lines {lines}" if lines else ""
        raise InputError(f"This warp makes no request to {space} memory{advice}.")
    # Only the checking build knows what Numba's shared arrays are called. Both list them alike.
    plain, named = (
        [s.name for s in e.symbols if s.space == "shared"] for e in (executable, checking)
    )
    names = {
        a: checking.variables[b].name
        for a, b in zip(plain, named, strict=False)
        if b in checking.variables
    }
    found.sort(key=lambda each: (each.line, each.region.rank))
    drawn = [_drawn(each, names) for each in found[:_MOST_REQUESTS]]
    draw = warp_requests.over_sectors if space == "global" else warp_requests.over_banks
    return draw(f"warp {warp} of {launch.program.name}", drawn)


def race(all_traced: Sequence[Traced]) -> Canvas:
    for traced in all_traced:
        for finding in traced.outcome.findings:
            if finding.rule in (Rule.ORDERED, Rule.ASYNC_ORDERED) and finding.region:
                namer, facts, roles = traced.outcome.namer, finding.facts, finding.facts["roles"]
                sides = [
                    timelines.Side(
                        _UNITS.get(role) or namer.who(thread), verb, line, namer.code(line)
                    )
                    for thread, verb, line, role in (
                        (facts["other"], facts["other_verb"], facts["other_line"], roles[0]),
                        (finding.thread, facts["verb"], finding.line, roles[1]),
                    )
                ]
                element = namer.element(finding.region, facts["offset"])
                return timelines.race(
                    element, sides, facts["barrier_line"], facts["crosses_blocks"]
                )
    raise InputError("This trace found no race between two accesses to memory.")
