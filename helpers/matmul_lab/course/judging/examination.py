"""Take a submission through its tests, with the student's process and the judge's in step."""

import contextlib
import math
import re
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
import platformdirs

from ...compiler import cache
from ...errors import InputError
from ...files import IS_CHECKOUT, NOTEBOOKS
from .. import lessons
from . import processes
from .channel import Message

TIMEOUT = "CellTimeoutError"  # as nbgrader calls it
_GRACE = 30  # seconds for an interrupted cell to stop
_SHOWN = {"text/plain": re.compile(r"[\s\S]*"), "image/png": re.compile(r"[\w+/=\s]*")}
_FIELDS = {
    "stream": ("name", "text"),
    "error": ("ename", "evalue", "traceback"),
    "display_data": ("data",),
    "execute_result": ("data",),
}


@dataclass(frozen=True)
class Setting:
    """What an examination needs, apart from the two notebooks."""

    seconds: Callable[[Any], float | None]  # for a cell
    visible: Callable[[Any], str]  # a test's text without its hidden part
    students_files: Mapping[str, Path]  # by their names in the working folder
    judges_files: Mapping[str, Path]
    hidden: Sequence[Path] = ()  # folders that neither may read, even if they lie in a system's
    readable: Sequence[Path] = ()  # folders that both may


def role_of(cell: Any) -> Any:
    return cell.metadata.get("nbgrader") or {}


def is_test(cell: Any) -> bool:
    role = role_of(cell)
    return bool(cell.cell_type == "code" and role.get("grade") and not role.get("solution"))


def _is_teachers(cell: Any) -> bool:
    return is_test(cell) or bool(role_of(cell).get("locked") and not role_of(cell).get("solution"))


class _Process:
    def __init__(self, name: str, role: Message) -> None:
        self._name, self.was_interrupted = name, False
        self._process, self._channel = processes.start()
        self._channel.send(role)

    def reply_to(self, message: Message, deadline: float) -> Message:
        self._channel.send(message)
        try:
            try:
                return self._channel.receive(min(max(deadline - time.monotonic(), 0), 1e6))
            except TimeoutError:
                self.was_interrupted = True
                self._channel.send({"interrupt": True})
                return self._channel.receive(_GRACE)
        except TimeoutError:
            raise InputError(f"{self._name} ran out of time, and would not stop") from None
        except EOFError:
            raise InputError(f"{self._name} crashed, or ended itself") from None

    def close(self) -> None:
        if self._process.is_running():  # or its number may be another's by now
            processes.kill(processes.family(self._process.pid))
        self._channel.close()
        with contextlib.suppress(EOFError, TimeoutError):  # until it has let go of its folder
            self._channel.receive(1)


def _folder(path: Path, files: Mapping[str, Path]) -> str:
    path.mkdir()
    for name, file in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(file.read_bytes())
    return str(path)


def _roles(scratch: Path, setting: Setting) -> tuple[Message, Message]:
    """Where the student's process and the judge's work, and what each may reach."""
    theirs = _folder(scratch / "student", setting.students_files)
    # The judge compiles the student's text, in which an `#include` must not guess this name.
    ours = _folder(scratch / secrets.token_hex(8), setting.judges_files)
    runs = _folder(scratch / "runs", {})
    hidden = [*setting.hidden, scratch.parent, *[NOTEBOOKS.parent] * IS_CHECKOUT]
    shared = {"hidden": list(map(str, hidden)), "readable": list(map(str, setting.readable))}
    # Only the judge has the compilers' caches: a student could read others' kernels, or plant one.
    caches = [cache.folder().absolute(), platformdirs.user_cache_path("zig")]
    for folder in caches:
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
    own = dict.fromkeys(("HOME", "TMPDIR", "XDG_CACHE_HOME", "IPYTHONDIR", cache.SETTING), theirs)
    student = {
        "is_judge": False,
        "environment": processes.environment() | own,
        "place": {"folder": theirs, "writable": [theirs], **shared},
    }
    judge = {
        "is_judge": True,
        "environment": processes.environment() | {"TMPDIR": runs, "IPYTHONDIR": ours},
        "place": {"folder": ours, "writable": [ours, runs, theirs, *map(str, caches)], **shared},
        "programs": {"folder": theirs, "writable": [runs, theirs], **shared},
    }
    return student, judge


def _outputs(reply: Message, is_trusted: bool) -> Iterator[Any]:
    """A student's are only text and pictures. Their HTML would run in the teacher's browser."""
    for output in reply.get("outputs", ()):
        fields = {name: output[name] for name in _FIELDS[output["output_type"]]}
        if "data" in fields and not is_trusted:
            data = fields["data"].items()
            fields["data"] = {k: x for k, x in data if k in _SHOWN and _SHOWN[k].fullmatch(x)}
        if fields.get("data", True):
            yield nbformat.v4.new_output(output["output_type"], **fields)


class _Examination:
    def __init__(self, cells: list[Any], setting: Setting, student: _Process, judge: _Process):
        self._setting, self._student, self._judge = setting, student, judge
        self._cells, self._done = cells, 0
        self._history: list[str] = []  # the student's cells, of which the judge has not been told

    def _deadline(self, cell: Any) -> float:
        seconds = self._setting.seconds(cell)
        return time.monotonic() + (seconds if seconds and seconds > 0 else math.inf)

    def _run(self, process: _Process, cell: Any, /, **message: Any) -> list[Any]:
        """A cell's outputs. The judge's questions are passed on to the student's process."""
        deadline = self._deadline(cell)
        self._student.was_interrupted = self._judge.was_interrupted = False
        try:
            reply = process.reply_to(message, deadline)
            while process is self._judge and "question" in reply:
                reply = process.reply_to(self._student.reply_to(reply, deadline), deadline)
        except InputError as error:
            first_line = cell.source.strip().partition("\n")[0][:60]
            raise InputError(f"{error}, in the cell that starts with `{first_line}`.") from None
        outputs = list(_outputs(reply, process is self._judge))
        if self._student.was_interrupted or self._judge.was_interrupted:
            lines = [f"{TIMEOUT}: The cell took too long, and was interrupted."]
            outputs.insert(0, nbformat.v4.new_output("error", ename=TIMEOUT, traceback=lines))
        return outputs

    def run_submission(self, end: int) -> None:
        """Run those of the cells before `end` that have not been run."""
        for cell in self._cells[self._done : end]:
            if is_test(cell):
                self._run(self._student, cell, test=self._setting.visible(cell))
            else:
                cell.outputs = self._run(self._student, cell, cell=cell.source)
                self._history.append(cell.source)
        self._done = max(self._done, end)

    def run_tests(self, master: list[Any]) -> None:
        """Follow the teacher's order, wherever the student has moved a cell to."""
        places = {role_of(cell).get("grade_id"): n for n, cell in enumerate(self._cells)}
        named = {role_of(cell).get("grade_id") for cell in master}
        dropped = [c for c in self._cells if is_test(c) and role_of(c)["grade_id"] not in named]
        for cell in (*master, *dropped):
            role = role_of(cell)
            if (place := places.get(role.get("grade_id") or False)) is not None:
                self.run_submission(place)
            if role.get("solution"):
                self._run(self._judge, cell, answer=cell.source)
                continue
            if place is not None and _is_teachers(self._cells[place]):
                cell = self._cells[place]  # as it was generated, though the source has been edited
            history, self._history = self._history, []
            outputs = self._run(self._judge, cell, cell=cell.source, history=history)
            if is_test(cell):
                cell.outputs = outputs


def examine(submission: Any, master: Any, setting: Setting) -> None:
    """Give a submission's cells their outputs. Its tests must already be the teacher's own."""
    cells = [cell for cell in submission.cells if cell.cell_type == "code"]
    for count, cell in enumerate(cells, 1):
        lines = ["NotRun: This is a test in the gradebook, but not in the teacher's notebook."]
        not_run = nbformat.v4.new_output("error", ename="NotRun", traceback=lines)
        cell.execution_count, cell.outputs = count, [not_run]
    with contextlib.ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="matmul-lab-", ignore_cleanup_errors=True)
        roles = _roles(Path(stack.enter_context(scratch)), setting)
        student, judge = (
            stack.enter_context(contextlib.closing(_Process(name, role)))
            for name, role in zip(("The student's process", "The judge"), roles, strict=True)
        )
        examination = _Examination(cells, setting, student, judge)
        code = (cell for cell in master.cells if cell.cell_type == "code")
        examination.run_tests([cell for cell in code if not lessons.is_colab_setup(cell)])
        examination.run_submission(len(cells))
