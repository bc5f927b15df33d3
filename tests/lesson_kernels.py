"""The kernels that a student can copy from a lesson."""

import functools

import nbformat

import matmul_lab as lab
from matmul_lab.course import lessons
from support import HOPPER


@functools.cache
def shown():
    """The kernels of the lessons' cells by where they are, with those that exercises start from."""
    found = {}
    for path in lessons.find():
        for number, cell in enumerate(nbformat.read(path, 4).cells):
            is_hopper = cell.metadata.get("matmul_lab", {}).get("kernel") in HOPPER
            if cell.source.startswith("%%cuda\n") and "__global__" in cell.source and not is_hopper:
                for name, kernel in lab.compile(cell.source.removeprefix("%%cuda")).items():
                    found[f"{name}, in cell {number} of {path.stem}"] = kernel
    return found
