"""Words for the faults that one thread makes alone: in its variables, loops and assertions."""

import re

from ..engine.events import Finding
from ..engine.loops import Reason
from .naming import Namer, Words


def variable(namer: Namer, f: Finding) -> Words:
    guess = re.match(r"(\w+)\s*[-+*]=", namer.code(f.line))
    name = f.facts["name"] or (guess and guess[1])
    return (
        f"{namer.who(f.thread)} uses {f'`{name}`' if name else 'a variable'} before it is set.",
        "a variable does not start at zero. It holds whatever its register held before.",
        "give it a value where you declare it. Every path through a function needs a `return`."
        if not name
        else "give it a value where you declare it, as in `float sum = 0.0f;`.",
    )


def loop(namer: Namer, f: Finding) -> Words:
    stuck = f"{namer.who(f.thread)} can never leave this loop"
    if f.facts["reason"] is Reason.RUNS_AWAY:
        return (
            f"{stuck}: its iterations do not bring its counter to its limit.",
            "on a GPU the launch would go on until the counter overflowed, if not for ever.",
            "check the direction and the size of the step. Look for `--` in place of `++`, a step "
            "of 0, or a `!=` that the counter steps over.",
        )
    return (
        f"{stuck}: its iterations change nothing that its condition depends on.",
        "on a GPU the launch would never end, and the notebook would hang.",
        "check that every iteration brings the condition closer to false. Look for a counter that "
        "is not advanced, a step that rounds to 0, or an unsigned one tested with `>= 0`.",
    )


def assertion(namer: Namer, f: Finding) -> Words:
    if not namer.is_python and not re.search(r"assert|trap", namer.program.source):
        return (
            f"{namer.who(f.thread)} reaches a trap that the compiler put in place of some code.",
            "the compiler does that with code that cannot work, such as WMMA on a local array, or "
            "a store through a null pointer. On a GPU it stops the launch.",
            "read the compiler's warnings, and run a small launch inside lab.trace().",
        )
    does = "fails an assertion, or raises an exception" if namer.is_python else "fails an assertion"
    return (
        f"{namer.who(f.thread)} {does}.",
        "on a GPU this stops the launch, and nothing more runs until Python is restarted.",
        "find out why the condition is false for this thread.",
    )


def division(namer: Namer, f: Finding) -> Words:
    return (
        f"{namer.who(f.thread)} divides an integer by zero, or takes a remainder by it.",
        "a GPU does not stop for this. It gives a meaningless number, and goes on.",
        "find out why the divisor is 0, and test for that if it may be. Check the order of the "
        "arguments, and look for a quotient that has rounded down to 0.",
    )
