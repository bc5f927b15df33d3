"""A whole program's run as text and as HTML: what it printed, and then what we have to say."""

import math

from ..results.runs import ProgramRun
from .notebook import Shown, block, in_notebook, panel, remark, varying
from .numerals import counted, duration

_FAULT, _WARNING = "#D55E00", "#999"
_END_CHARACTERS, _END_LINES = 6000, 100  # shown of each end of a long output


def _shortened(output: str) -> str:
    head = "".join(output[:_END_CHARACTERS].splitlines(keepends=True)[:_END_LINES])
    tail = "".join(output[-_END_CHARACTERS:].splitlines(keepends=True)[-_END_LINES:])
    if (hidden := len(output) - len(head) - len(tail)) <= 0:
        return output.removesuffix("\n")
    left_out = counted(hidden, "character is", "characters are")
    gap = f"[{left_out} not shown. The result's `output` has them.]"
    return "\n".join([head.removesuffix("\n"), gap, tail.removesuffix("\n")])


def _findings(run: ProgramRun) -> list[tuple[str, str]]:
    """Each with its colour."""
    found = [(_FAULT, fault.message) for fault in run.faults]
    found += [(_WARNING, warning.message) for warning in run.warnings]
    if run.status > 0:
        found.append((_FAULT, f"The program ended with status {run.status}."))
    return found


def _profile(run: ProgramRun) -> str:
    """The GPU's work, with the longest first."""
    if not run.profile:
        return "" if run.profile is None else "The program gave the GPU nothing to profile."
    lines = [f"{'Time':>10}{'Calls':>8}{'Average':>11}  Name"]
    for name, times in sorted(run.profile.items(), key=lambda item: -sum(item[1])):
        seconds = sum(times), sum(times) / len(times)
        total, mean = ("unknown" if math.isnan(each) else duration(each) for each in seconds)
        lines.append(f"{total:>10}{len(times):>8,}{mean:>11}  {name}")
    return "\n".join(lines)


def comments(run: ProgramRun) -> str:
    """All but the program's own output."""
    findings = (text for _, text in _findings(run))
    return "\n\n".join(filter(None, [*findings, _profile(run), *run.caveats, run.note]))


def account(run: ProgramRun) -> str:
    """What it printed, and its mistakes: all that is the same on every machine."""
    return "\n\n".join(filter(None, [_shortened(run.output), *(t for _, t in _findings(run))]))


def show_run(run: ProgramRun) -> Shown:
    output = _shortened(run.output) or "The program printed nothing."
    findings = _findings(run)
    markup = block(output) + "".join(
        f'<div style="margin-top:8px">{panel(colour, block(text))}</div>'
        for colour, text in findings
    )
    table = block(_profile(run)) if run.profile is not None else ""
    markup += varying(table + remark("\n".join([*run.caveats, run.note]).strip()))
    rest = [text for _, text in findings] if in_notebook() else [comments(run)]
    return Shown("\n\n".join(filter(None, [output, *rest])), markup)
