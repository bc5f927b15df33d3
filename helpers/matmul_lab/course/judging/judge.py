"""The judge's side: run the teacher's cells, and ask the student's process for what they lack."""

import ast
import builtins
import pickle
import symtable
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import errors
from ...errors import InputError, LabError
from ...launch import origins, routing
from ...launch.arrays import DeviceArray, empty, to_device, zeros
from ...launch.kernel import Kernel
from .channel import Message
from .shell import Shell
from .values import Values

_ERRORS = {
    name: kind
    for module in (builtins, errors, origins)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, Exception)
    if kind is not StopIteration  # which would end a test's loop early, with no error
}


def _error(lineage: list[str], text: str) -> Exception:
    """An error like one that the student's code raised."""
    kind = next((_ERRORS[name] for name in lineage if name in _ERRORS), Exception)
    if kind.__name__ != lineage[0]:
        kind = type(lineage[0], (kind,), {})
    return kind(str(text))


class _Object:
    """Something that stays in the student's process. It is equal to nothing but itself."""

    def __init__(self, ask: Callable[..., Any], number: int) -> None:
        self._ask, self._number = ask, number
        self.__module__ = ""  # or a launcher's limit on lines would count the judge's own

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name not in ("__name__", "__doc__"):
            raise AttributeError(name)
        return self._ask("attribute", self, name)

    def __getitem__(self, key: Any) -> Any:
        return self._ask("item", self, key)

    def __iter__(self) -> Iterator[Any]:
        yield from self._ask("items", self)

    def __len__(self) -> int:
        return int(self._ask("length", self))

    def __bool__(self) -> bool:
        return self._ask("truth", self) is True

    def __repr__(self) -> str:
        return str(self._ask("text", self))


class _Function(_Object):
    def __call__(self, *args: Any, **options: Any) -> Any:
        result, changed = self._ask("call", self, args, options)
        arrays = (arg for arg in args if isinstance(arg, np.ndarray))
        for array, now in zip(arrays, changed, strict=True):
            if array.flags.writeable:
                array[...] = now
        return result


@dataclass
class _NumbaKernel:
    """A Definition whose programs the student's process compiles."""

    name: str
    source: str
    fingerprint: str
    theirs: Any
    module = None

    def program_for(self, args: Any) -> Any:
        return self.theirs.program_for(args)

    def with_defines(self, defines: Any) -> "_NumbaKernel":
        theirs = self.theirs.with_defines(defines)
        return _NumbaKernel(self.name, self.source, theirs.fingerprint, theirs)


class _Names(dict[str, Any]):
    """The teacher's variables. One that is not here is looked for among the student's."""

    def __init__(self, ask: Callable[..., Any]) -> None:
        self._ask = ask
        self.reserved = set(vars(builtins))  # never the student's, even if a cell failed to set one
        self.answers: set[str] = set()  # those that the model answer sets
        self.fetched: dict[str, Any] = {}  # during this cell

    def __missing__(self, name: str) -> Any:
        if name not in self.answers and (name in self.reserved or name.startswith("_")):
            raise KeyError(name)
        if name not in self.fetched:
            self.fetched[name] = self._ask("name", name)
        if not self.fetched[name]:
            raise KeyError(name)
        return self.fetched[name][0]


class _Bench(Shell):
    kernel = None  # so that remarks are displayed, and do not go to stderr, which fails a test

    def lines_of(self, error: BaseException, usual: list[str]) -> list[str]:
        """With no lines of code, which may be those of a hidden test."""
        return usual if isinstance(error, LabError) else traceback.format_exception_only(error)


class Judge(Values):
    def __init__(self, ask: Callable[[Message], Message]) -> None:
        super().__init__()
        self._send, self._names = ask, _Names(self._ask)
        self.shell = _Bench.over(self._names)
        self._arrays: list[DeviceArray] = []  # those of the question in hand
        self.readers |= {
            "object": lambda number: _Object(self._ask, number),
            "function": lambda number: _Function(self._ask, number),
            "numba kernel": lambda *parts: Kernel(_NumbaKernel(*parts)),
            "known array": lambda number: self._arrays[number],
            "device array": to_device,
        }

    def other(self, value: Any) -> tuple[Any, ...]:
        if isinstance(value, _Object):
            return "lent", value._number
        if isinstance(value, DeviceArray):
            self._arrays.append(value)
            return "hollow", value.shape, value.dtype
        try:
            return "pickle", pickle.dumps(value)
        except (pickle.PicklingError, AttributeError, TypeError):
            raise InputError(f"A test cannot give {value!r} to a student's code.") from None

    def _ask(self, *question: Any) -> Any:
        """The answer. Any launches that come with it are made here, on the real arrays."""
        self._arrays = []
        reply = self._send({"question": self.write(question)})
        print(reply["printed"], end="")
        if "error" in reply:
            raise _error(reply["error"], reply["text"])
        for shape, dtype, fill in self.read(reply["scratch"]):
            self._arrays.append((zeros if fill == "ZEROS" else empty)(shape, dtype))
        value, launches = self.read(reply["value"])
        for launch in launches:
            routing.dispatch(launch)
        return value

    def _assigned_in(self, cell: str) -> set[str]:
        symbols = symtable.symtable(self.shell.python_of(cell), "", "exec").get_symbols()
        return {symbol.get_name() for symbol in symbols if symbol.is_assigned()}

    def _pass_over(self, answer: str) -> None:
        """Leave to the student what a model answer sets. Its imports are made here."""
        self._names.answers |= (names := self._assigned_in(answer))
        for name in names:
            self._names.pop(name, None)
        self.shell.run_only((ast.Import, ast.ImportFrom), answer)

    def handle(self, message: Message) -> Message:
        if "answer" in message:
            self._pass_over(message["answer"])
            return {}
        history: Any = self.shell.history_manager
        history.input_hist_raw += message["history"]  # for `grading.stand_in`
        self._names.reserved |= self._assigned_in(message["cell"])
        self._names.fetched.clear()
        return {"outputs": self.shell.outputs_of(message["cell"])}
