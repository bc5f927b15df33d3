"""`matmul-lab record`: run the lessons, and store their outputs and timings."""

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from ..devices.simulator import SIMULATOR
from ..display.notebook import NOT_COMPARED, VARIES
from ..display.progress import Progress
from ..errors import InputError
from ..files import IS_CHECKOUT, write_atomically
from ..launch import devices
from ..runtime.device import Device, using
from ..timing import recordings, suite
from . import lessons

_VARYING = re.compile(".*?".join(VARIES), re.S)
Notebook = Any


def _read(lesson: Path) -> Notebook:
    return nbformat.read(lesson, as_version=4)


def _code_cells(notebook: Notebook) -> list[Any]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def _store(notebook: Notebook, lesson: Path) -> None:
    try:
        write_atomically(lesson, lessons.serialised(notebook), overwrite=True)
    except OSError as error:
        raise InputError(f"Cannot write {lesson}, which is unchanged: {error.strerror}.") from None


def _execute(lesson: Path, journal: Path, device: str) -> Notebook:
    notebook = _read(lesson)
    environment = {**os.environ, recordings.JOURNAL: str(journal), devices.SETTING: device}
    client = NotebookClient(notebook, timeout=900, record_timing=False, coalesce_streams=True)
    try:
        with Progress(lesson.stem) as bar:
            client.on_cell_start = lambda cell, cell_index: bar.update(
                cell_index / len(notebook.cells)
            )
            client.execute(env=environment, cwd=str(journal.parent))
    except CellExecutionError as error:
        raise InputError(f"{lesson.name} fails:\n{error}") from None
    for cell in notebook.cells:
        if cell.cell_type == "code":  # progress bars end empty, and asides are for one machine
            cell.outputs = [
                output
                for output in cell.outputs
                if output.get("data", True)
                and output.get("metadata", {}).get("matmul_lab") != "aside"
            ]
    return notebook


def _run_suite(journal: Path, device: Device) -> None:
    """The standing benchmark is recorded too, so that `bench` has something to show anywhere."""
    with using(device), recordings.keeping(journal):
        suite.run()
        suite.launch_overheads()


def _varies(output: Any) -> bool:
    return NOT_COMPARED.items() <= dict(output.get("metadata", {})).items()


def keep_gpu_outputs(fresh: Notebook, stored: Notebook) -> None:
    """Put back into a simulator's run all that only a GPU's run can give."""
    for cell, old in zip(_code_cells(fresh), _code_cells(stored), strict=True):
        if not old.outputs:
            continue
        if "nbval-ignore-output" in cell.metadata.get("tags", ()):
            cell.outputs = old.outputs
        for output, before in zip(cell.outputs, old.outputs, strict=False):
            new, kept = output.get("data", {}), before.get("data", {})
            if _varies(output) and _varies(before):
                new["image/png"] = kept["image/png"]
            now, then = (_VARYING.search(data.get("text/html", "")) for data in (new, kept))
            if now and then:
                new["text/html"] = new["text/html"].replace(now[0], then[0])
            if "execution_count" in output:
                output.execution_count = cell.execution_count


def _store_outputs(fresh: Notebook, lesson: Path, is_from_gpu: bool) -> bool:
    """Give a run's outputs to the lesson as it is now, for it may have been saved meanwhile.

    Returns False, and leaves it alone, if its code is no longer the code that ran.
    """
    if not lesson.exists():
        return False
    stored = _read(lesson)
    ran, cells = _code_cells(fresh), _code_cells(stored)
    if [cell.source for cell in ran] != [cell.source for cell in cells]:
        return False
    if not is_from_gpu:
        keep_gpu_outputs(fresh, stored)
    for cell, run in zip(cells, ran, strict=True):
        cell.outputs, cell.execution_count = run.outputs, run.execution_count
    _store(stored, lesson)
    return True


def record(names: Sequence[str], check_only: bool) -> list[str]:
    """Run the lessons, and return what they would show without a recording."""
    gpu = None if check_only else devices.gpu()
    if not (gpu or check_only or IS_CHECKOUT):
        raise InputError(
            "Recording needs a GPU. Without one, it only refreshes a checkout's lessons."
        )
    edited = []
    with tempfile.TemporaryDirectory() as scratch:
        journal = Path(scratch) / "journal"
        journal.touch()
        for lesson in lessons.find(names):
            print(f"Running {lesson.name}", flush=True)
            fresh = _execute(lesson, journal, "gpu" if gpu else "simulator")
            if IS_CHECKOUT and not check_only and not _store_outputs(fresh, lesson, bool(gpu)):
                edited.append(lesson.name)
        if not names:
            _run_suite(journal, gpu or SIMULATOR)
        entries = recordings.read_journal(journal)
    found = {key: entry for key, entry in entries.items() if key and len(entry) > 1}
    if gpu:
        print(f"Timings are in {recordings.save(gpu.name, found)}")
    if edited:
        raise InputError(
            f"The code of {', '.join(edited)} was changed while it ran, so its outputs were not "
            "stored. Your changes are kept. Record it again."
        )
    return [entry["what"] for entry in entries.values() if len(entry) == 1]
