"""A lab's `lab.toml`: what is handed in, and the tests, each with its data sets."""

import math
import re
import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from ...checking.budgets import Budget, between, require_budget
from ...errors import InputError
from ...runtime.memory import is_numeric
from .. import tables

FILE = "lab.toml"
UNITS = (".cu", ".cpp", ".cc", ".cxx", ".c")  # the files that are compiled
_LISTS = ("submit", "support", "data", "output", "expected", "ignore")  # or else one text
_NAME = "{name}"


@dataclass(frozen=True)
class Test:
    """One table, with the fields above the first table as its defaults."""

    points: float = 1  # for each data set
    submit: list[str] = field(default_factory=list)
    support: list[str] = field(default_factory=list)
    defines: dict[str, Any] = field(default_factory=dict)
    data: list[str] = field(default_factory=list)
    args: str = ""
    stdin: str = ""
    output: list[str] = field(default_factory=list)  # with none, what the program prints
    expected: list[str] = field(default_factory=list)
    show_expected: bool = False
    prints: str = ""
    ignore: list[str] = field(default_factory=list)
    dtype: str = ""  # of files that are raw binary
    rtol: float | None = None
    atol: float | None = None
    budget: dict[str, Any] = field(default_factory=dict)
    at_least: dict[str, float] = field(default_factory=dict)
    allow_races: bool = False
    strict: bool = False
    work: float | None = None

    @property
    def limits(self) -> Budget:
        return between(self.at_least, self.budget)

    def without_ignored(self, text: str) -> str:
        lines = text.splitlines(keepends=True)
        return "".join(line for line in lines if not any(each in line for each in self.ignore))

    def for_data(self, name: str) -> "Test":
        """With the name of a data set in place of `{name}`."""
        return replace(
            self,
            args=self.args.replace(_NAME, shlex.quote(name)),
            stdin=self.stdin.replace(_NAME, name),
            output=[each.replace(_NAME, name) for each in self.output],
            expected=[each.replace(_NAME, name) for each in self.expected],
        )


@dataclass(frozen=True)
class Run:
    """One test on one data set. Its files go by the names that they have for the program."""

    title: str
    data: str  # the data set's path in the lab; "" if the test has none
    test: Test
    support: dict[str, Path]
    inputs: dict[str, Path]
    expected: list[Path]

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.inputs.values())


def _in_order(path: Path) -> list[Any]:
    """So that data set 2 comes before 10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]


def _matches(folder: Path, patterns: list[str]) -> list[Path]:
    paths: list[Path] = []
    for pattern in patterns:
        found = (path for path in folder.glob(pattern) if not path.name.startswith("."))
        if not (more := sorted(found, key=_in_order)):
            raise InputError(f"nothing in {folder.absolute()} matches {pattern!r}.")
        paths += more
    return list(dict.fromkeys(paths))


def _files(paths: list[Path], start: Path) -> dict[str, Path]:
    """Those files, and those in those folders, by their paths from `start`."""
    within = (file for path in paths for file in (path, *sorted(path.glob("**/[!.]*"))))
    return {file.relative_to(start).as_posix(): file for file in within if file.is_file()}


def _run(title: str, test: Test, folder: Path, support: dict[str, Path], data: Path | None) -> Run:
    """A data set is a folder, or else a file with the others of its stem beside it."""
    if data is None:
        home, files = folder, {}
    elif data.is_dir():
        home, files, test = data, _files([data], data), test.for_data(data.name)
    else:
        kin = [path for path in data.parent.iterdir() if path.stem == data.stem]
        home, files, test = data.parent, _files(kin, data.parent), test.for_data(data.stem)
    for name in filter(None, [*test.expected, test.stdin]):
        if not (home / name).is_file():
            raise InputError(f"there is no file {(home / name).absolute()}.")
        files[name] = home / name
    expected = [home / name for name in test.expected]
    withheld = [] if test.show_expected else expected
    inputs, given = (
        {n: p for n, p in each.items() if p not in withheld} for each in (files, support)
    )
    where = data.relative_to(folder).as_posix() if data else ""
    return Run(title, where, test, given, inputs, expected)


def _require_sense(test: Test) -> None:
    for key in _LISTS:
        if not all(isinstance(each, str) and each for each in getattr(test, key)):
            raise InputError(f"`{key}` must be text, or a list of texts.")
    for name in (*test.submit, *test.support, *test.data, *test.output, *test.expected, test.stdin):
        if PurePath(name).is_absolute() or ".." in PurePath(name).parts:
            raise InputError(f"{name!r} lies outside the lab's folder. Copy it in.")
    if not test.submit or not all(re.fullmatch(r"\w[\w.+-]*", name) for name in test.submit):
        raise InputError('`submit` must name the files to hand in, as in submit = "kernel.cu".')
    if not test.expected and not test.prints:
        raise InputError("nothing says what is right. Give `expected`, or `prints`.")
    if len(test.expected) != (len(test.output) or bool(test.expected)):
        raise InputError("`expected` must have one file for each of `output`.")
    for key in ("points", "rtol", "atol"):
        if not 0 <= (getattr(test, key) or 0) < math.inf:
            raise InputError(f"`{key}` must not be negative.")
    try:
        shlex.split(test.args)
    except ValueError:
        raise InputError("`args` has a quotation mark that is never closed.") from None
    try:
        if test.dtype and not is_numeric(np.dtype(test.dtype)):
            raise TypeError
    except TypeError:
        raise InputError(f'`dtype` is a type such as "float32", not {test.dtype!r}.') from None
    require_budget(test.limits)


def _runs(title: str, table: dict[str, Any], folder: Path) -> list[Run]:
    lists = {key: [table[key]] for key in _LISTS if isinstance(table.get(key), str)}
    _require_sense(test := tables.as_record(Test, table | lists))
    support = _files(_matches(folder, test.support), folder)
    if not any(name.lower().endswith(UNITS) for name in (*test.submit, *support)):
        raise InputError("neither `submit` nor `support` has a file to compile.")
    data: list[Path | None] = [*_matches(folder, test.data)]
    return [_run(title, test, folder, support, each) for each in data or [None]]


def read(folder: Path) -> list[Run]:
    """All the runs of the lab in a folder."""
    content = tables.load(path := folder / FILE, "lab's description")
    is_field = vars(Test()).__contains__
    tests = {k: v for k, v in content.items() if isinstance(v, dict) and not is_field(k)}
    defaults = {key: value for key, value in content.items() if key not in tests}
    runs = []
    for title, table in (tests or {"Right answers": {}}).items():
        try:
            runs += _runs(title, defaults | table, folder)
        except InputError as error:
            raise InputError(f"In {path}, `{title}`: {error}") from None
    return runs
