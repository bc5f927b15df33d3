"""Check a submission on one run of a lab, in a scratch folder that lacks the expected outputs."""

import contextlib
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ... import confinement, programs
from ...checking.trials import Failure
from ...compiler import headers
from ...compiler.lexer import lex
from ...results.runs import ProgramRun
from ...results.verdict import Status, Verdict
from ..program_check import Case, verdict_on
from . import outputs
from .description import UNITS, Run

_LARGEST_OUTPUT = 256 << 20  # bytes


@contextlib.contextmanager
def _starting_in(folder: Path) -> Iterator[None]:
    """Programs start in this folder, and not in the one that their confinement would choose."""
    confine = confinement.before_program.get()

    def enter() -> None:
        if confine:
            confine()
        os.chdir(folder)

    token = confinement.before_program.set(enter)
    try:
        yield
    finally:
        confinement.before_program.reset(token)


@dataclass
class _LabCase(Case):
    spec: Run
    submission: Mapping[str, str]

    def _lay_out(self) -> None:
        shutil.rmtree(self.folder)
        for name, path in (self.spec.inputs | self.spec.support).items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, self.folder / name)
        for name in (*self.spec.test.submit, *self.spec.test.output):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).unlink(missing_ok=True)
        for name in self.spec.test.submit:
            (self.folder / name).write_text(self.submission[name], encoding="utf-8")

    def _units(self, paths: list[Path]) -> list[Path]:
        """A file that another includes, as `main.cu` often does `kernel.cu`, is compiled there."""
        units = [path for path in paths if path.suffix.lower() in UNITS]
        tokens = (token for path in units for token in lex(headers.read_file(path)))
        included = {Path(name).name for name in map(headers.included_name, tokens) if name}
        return [path for path in units if path.name not in included] or units

    def run(self) -> ProgramRun:
        self._lay_out()
        test = self.spec.test
        paths = [self.folder / name for name in dict.fromkeys([*test.submit, *self.spec.support])]
        with _starting_in(self.folder):
            run = programs.run(
                self._units(paths),
                shlex.split(test.args),
                test.defines,
                stdin=self.spec.inputs[test.stdin].read_bytes() if test.stdin else b"",
                include=list(dict.fromkeys(path.parent for path in paths)),
            )
        return replace(run, output=test.without_ignored(run.output))

    def judge(self, run: ProgramRun) -> Failure | None:
        test = self.spec.test
        if test.prints not in run.output:
            return Failure(f"It did not print {test.prints!r}.")
        if test.expected and not test.output:
            return outputs.compare("Its output", run.output.encode(), self.spec.expected[0], test)
        for name, expected in zip(test.output, self.spec.expected, strict=True):
            if (path := self.folder / name).is_symlink() or not path.is_file():
                return Failure(f"It did not write {name}.")
            if path.stat().st_size > _LARGEST_OUTPUT:
                return Failure(f"{name} is larger than {_LARGEST_OUTPUT >> 20} MB.")
            if failure := outputs.compare(name, path.read_bytes(), expected, test):
                return failure
        return None


def check_run(submission: Mapping[str, str], run: Run, runs: Sequence[Run]) -> Verdict:
    """A verdict on texts by file name. `runs` are all those of the lab."""
    test = run.test
    if missing := [name for name in test.submit if name not in submission]:
        return Verdict(Status.FAILED, f"Failed: {missing[0]} was not handed in.")
    # The result of a tiny data set may be right with no kernel, so the largest is the witness.
    largest = max((each for each in runs if each.title == run.title), key=lambda each: each.size)
    with tempfile.TemporaryDirectory(prefix="matmul-lab-") as scratch:
        case, witness = (
            _LabCase(f"on {each.data}" * bool(each.data), Path(scratch), 0, each, submission)
            for each in (run, largest)
        )
        passed = f"Passed {case.where}".strip()
        rules = {"allow_races": test.allow_races, "strict": test.strict}
        return verdict_on([case], witness, case, test.limits, passed, **rules)
