"""Record what NVIDIA's tools make of the lessons' kernels, for machines that have only clang.

Run it after a change to a lesson's Numba kernel, or to a kernel whose assembly a lesson shows. It
needs NVRTC, numba-cuda and the disassembler, and no GPU.
"""

import dataclasses
import gzip
import importlib.metadata
import json
import os
import re
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from matmul_lab.compiler import choice, fingerprints, nvrtc, recorded
from matmul_lab.compiler.numba_cuda import NumbaProgram
from matmul_lab.course import exercises, lessons
from matmul_lab.launch import devices, kernel

NEEDS_NVIDIA = re.compile(r"from_numba|numba_kernel|show_assembly")
CELL = "cell.py"


def without_paths(ptx):
    """Of each file, only its name; and the same one for every cell."""
    own = Path(ptx.file).name
    text = re.sub(r'(\.file\s+\d+\s+")[^"]*?([^"/]*)".*', r'\1\2"', ptx.text)
    return dataclasses.replace(ptx, text=text.replace(f'"{own}"', f'"{CELL}"'), file=CELL)


def watch(folder):
    """From now on, write a file for each thing that this process compiles."""
    start, assembly_of = NumbaProgram.__init__, kernel.assembly_of

    def note(key, made, **more):
        Path(folder, f"{key}.json").write_text(json.dumps(dataclasses.asdict(made) | more))

    def start_and_note(program, *args):
        start(program, *args)
        lines = list(fingerprints.node_lines(args[0].function))
        for checking in (False, True):
            ptx = without_paths(program.ptx(checking))
            note(program.recording_key(checking), ptx, source=program.source, lines=lines)

    def list_and_note(program, gpu):
        assembly = assembly_of(program, gpu)
        assert assembly.machine_code, "the disassembler is not installed"
        note(recorded.key_of_assembly(program, assembly.gpu), assembly)
        return assembly

    NumbaProgram.__init__, kernel.assembly_of = start_and_note, list_and_note


def run(lesson, folder):
    """Run as much of a lesson as has anything to record."""
    notebook = nbformat.read(lesson, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    if wanted := [n for n, cell in enumerate(cells) if NEEDS_NVIDIA.search(cell.source)]:
        print(f"Running {lesson.name}", flush=True)
        first = f"import runpy; runpy.run_path({__file__!r})['watch']({folder!r})"
        notebook.cells = [nbformat.v4.new_code_cell(first), *cells[: wanted[-1] + 1]]
        NotebookClient(notebook, timeout=900).execute(cwd=folder)


def main():
    os.environ |= {choice.SETTING: "nvrtc", devices.SETTING: "simulator"}
    with tempfile.TemporaryDirectory() as folder:
        for lesson in lessons.find():
            run(lesson, folder)
        watch(folder)
        for name, sheet in exercises.sheets().items():
            if "cuda.jit" in sheet.python:
                assert exercises.exercise(name).check(exercises.worked_answer(name))
        entries = {path.stem: json.loads(path.read_text()) for path in Path(folder).glob("*.json")}
    tools = {
        "cuda": "NVRTC {}.{}".format(*nvrtc.version()),
        "numba": f"numba-cuda {importlib.metadata.version('numba-cuda')}",
    }
    text = json.dumps(
        {"format": recorded.FORMAT, "tools": tools, "entries": entries}, sort_keys=True
    )
    recorded.FILE.write_bytes(gzip.compress(text.encode(), mtime=0))
    print(f"{len(entries)} recordings are in {recorded.FILE}")


if __name__ == "__main__":
    main()
