"""The public surface of whichever Matmul Lab is imported, as plain data."""

import contextlib
import inspect
import io
import re

import numpy as np

import matmul_lab as lab
from matmul_lab import grading
from matmul_lab.cli import main

COMMANDS = ["open", "doctor", "run", "bench", "calibrate", "record", "export", "grade"]


def parameters(function):
    """Each as [name, kind, default], where the default is None if it has none."""
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def objects():
    """The modules, and one of each kind of object that their functions return."""
    kernel = lab.compile("__global__ void past(float* x) { x[9] = 1; }")["past"]
    with lab.trace() as trace:
        kernel[1, 1](lab.zeros(1))
    timings = lab.benchmark(lab.matmul, [1024])
    return {
        "lab": lab,
        "grading": grading,
        "kernel": kernel,
        "resources": kernel.resources(),
        "array": lab.zeros((1, 1)),
        "trace": trace,
        "fault": trace.faults[0],
        "counts": trace.counts,
        "verdict": lab.check(lab.on_cpu(np.add), "add", shapes=[1]),
        "timings": timings,
        "timing": timings.rows[0],
        "sweep": lab.sweep("matmul/tiled", TILE=[16]),
        "ceilings": lab.ceilings(),
        "exercise": lab.exercise("thread-index"),
    }


def describe(value):
    """What a user can rely on: an error's bases, or a function's parameters."""
    if isinstance(value, type) and issubclass(value, Exception):
        return {"bases": [b.__name__ for b in value.__mro__[1:] if b.__name__[0] != "_"]}
    return {"parameters": parameters(value)} if inspect.isroutine(value) else {}


def options(command):
    """The flags of a command, and the words that it takes in braces."""
    with contextlib.redirect_stdout(io.StringIO()) as page, contextlib.suppress(SystemExit):
        main([command, "--help"])
    usage = page.getvalue().split("\n\n")[0]
    words = (word for group in re.findall(r"{(.*?)}", usage) for word in group.split(","))
    return [*re.findall(r"(?<=\[)-[\w-]+", usage), *words]
