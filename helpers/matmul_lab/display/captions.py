"""The words around timings: where they come from, what they show, and why some are missing."""

import re
import textwrap
from collections.abc import Sequence

from ..results.timings import Reason, Timing, Timings, Untimed, can_separate
from ..results.versions import outdated
from .numerals import counted, roughly

_MOST_NAMES = 70  # letters, of the launchers that one origin lists
_MOST_REASONS, _MOST_LETTERS = 4, 240  # under a plot; and the letters of each
_BECAUSE = {
    Untimed.WRONG: "the result is wrong",
    Untimed.CANNOT_LAUNCH: "it cannot launch",
    Untimed.NOT_COMPILED: "it does not compile",
    Untimed.OUT_OF_DATE: "it is not the code on the page",
    Untimed.NOT_CHECKED: "the result could not be checked",
    Untimed.IMPOSSIBLE: "it is faster than the GPU can be",
}


def origins(timings: Timings) -> list[str]:
    """A line for each origin. A launcher that has a reason for its lack of a time is left out."""
    names: dict[str, dict[str, None]] = {}
    for row in timings.shown:
        if (row.name, row.shape) not in timings.reasons:
            names.setdefault(row.origin, {})[row.name] = None
    if len(names) == 1 and not timings.reasons:
        return [timings.origin]
    return [f"{_listed(list(who))}: {origin}" for origin, who in names.items()]


def _listed(names: Sequence[str]) -> str:
    if len(whole := ", ".join(names)) <= _MOST_NAMES or len(names) == 1:
        return whole
    return f"{names[0]} and {counted(len(names) - 1, 'other')}"


def at_size(row: Timing) -> str:
    return f"at {row.size}" if " x " in row.size else f"at n = {row.shape[0]:,}"


def yardstick(timings: Timings) -> str:
    """A warning, if some prediction is given as a share of a real time."""
    rows, baseline = timings.like_with_like().rows, timings.baseline
    real = {row.shape for row in rows if row.name == baseline and row.rate and not row.is_predicted}
    if any(row.is_predicted and row.shape in real for row in rows):
        return f"{baseline} cannot be predicted, so a share of it includes the model's error."
    return ""


def overruling(groups: Sequence[Timings]) -> str:
    """The headline if a time is withheld or out of date, in place of a title that expects it."""
    withheld = {name: why for timings in groups for name, why in timings.withheld.items()}
    if withheld:
        first = next(iter(withheld.values()))
        names = [name for name, why in withheld.items() if why == first]
        return f"No time for {_listed(names)}: {_BECAUSE[first]}"
    old = [row.name for timings in groups for row in timings.rows if row.is_outdated]
    return f"Out of date: {_listed(list(dict.fromkeys(old)))} has been changed since" if old else ""


def withheld_in(groups: Sequence[Timings]) -> list[str]:
    """The launchers whose own mistakes cost them a time. This is alike on every machine."""
    withheld = {name: why for timings in groups for name, why in timings.withheld.items()}
    return [f"{name}: {why}" for name, why in withheld.items()]


def predicted_finding(timings: Timings) -> str:
    """How the best launcher that has only a prediction compares with its nearest rival's."""
    subject = max((r for r in timings.rows if r.is_predicted), key=lambda r: (r.work, r.rate))
    own = {row.name for row in timings.rows}
    predicted = [row for row in timings.shown if row.is_predicted and row.shape == subject.shape]
    rivals = [row for row in predicted if row.name != subject.name]
    if not rivals:
        reach = f"about {roughly(subject.rate or 0)} {timings.unit}"
        return f"{subject.name} is predicted to reach {reach} {at_size(subject)}"
    rival = max(rivals, key=lambda row: (row.name not in own, row.rate))  # the original, if any
    return compared(subject, rival)


def compared(subject: Timing, rival: Timing) -> str:
    """One prediction against another."""
    ratio = (subject.rate or 0) / (rival.rate or 1)
    if not can_separate(ratio):
        return f"The model cannot tell {subject.name} from {rival.name}"
    return f"{subject.name} is predicted to be {roughly(ratio)} times as fast as {rival.name}"


def key_to(look: str) -> str:
    return f"{look}, or marked ≈: predicted, not timed. Compare predictions only with one another."


def _opening(reason: Reason) -> str:
    """The first sentence of its message, after any heading and quoted source."""
    lines = [
        line for line in reason.message.split("\n") if not line.startswith((reason.label, " "))
    ]
    sentence = re.split(r"(?<=\.) ", " ".join(lines))[0]
    return textwrap.shorten(sentence, _MOST_LETTERS, placeholder=" ...")


def footnotes(groups: Sequence[Timings], look: str) -> list[str]:
    """Why some launchers have no time, and how predictions `look`."""
    reasons: dict[str, Reason] = {}
    for timings in groups:
        for (name, _), reason in timings.reasons.items():
            reasons.setdefault(name, reason)
    names: dict[str, list[str]] = {}  # of the launchers that share each reason
    for name, reason in reasons.items():
        names.setdefault(f"({reason.label}). {_opening(reason)}", []).append(name)
    lines = [f"No time for {_listed(who)} {why}" for why, who in names.items()]
    if len(lines) > _MOST_REASONS:
        rest = len(lines) - _MOST_REASONS
        lines[_MOST_REASONS:] = [f"The table gives the reasons for these, and for {rest} more."]
    lines += filter(None, [outdated(v for timings in groups for v in timings.versions)])
    if any(timings.has_predictions for timings in groups):
        lines.append(key_to(look))
    return lines
