"""Numbers, written with no more digits than they deserve."""


def rounded(value: float) -> str:
    """Three significant digits, or all of the whole part."""
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def _unit_of(seconds: float) -> tuple[float, str]:
    return (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")


def duration(seconds: float) -> str:
    scale, unit = _unit_of(seconds)
    return f"{rounded(seconds * scale)} {unit}"


def roughly(value: float) -> str:
    """Two significant digits, which are all that a prediction has."""
    value = float(f"{value:.2g}")
    return f"{value:,.0f}" if value >= 10 else f"{value:#.2g}"


def rough_duration(seconds: float) -> str:
    scale, unit = _unit_of(float(f"{seconds:.2g}"))
    return f"{roughly(seconds * scale)} {unit}"


def large(amount: float) -> str:
    """An amount such as "4.3 billion"."""
    amount = float(f"{amount:.2g}")
    for scale, word in ((1e12, "trillion"), (1e9, "billion"), (1e6, "million")):
        if amount >= scale:
            return f"{roughly(amount / scale)} {word}"
    return f"{amount:,g}"


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {plural or noun + 's'}"
