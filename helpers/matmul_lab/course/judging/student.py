"""The student's side: run a submission's cells, and answer the judge's questions about them."""

import ast
import contextlib
import io
import operator
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from ...compiler import numba_cuda
from ...errors import LaunchError
from ...launch.arrays import DeviceArray, as_buffer
from ...launch.kernel import Kernel, definition_of
from ...runtime.memory import Buffer
from ..sealed import Plan, hollow, plan_of
from .channel import Message
from .shell import Shell
from .values import Values

_DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef, ast.Assign)
_ACTIONS: dict[str, Callable[..., Any]] = {
    "attribute": getattr,
    "item": operator.getitem,
    "items": list,
    "length": len,
    "text": repr,
    "truth": bool,
}


class Student(Values):
    def __init__(self) -> None:
        super().__init__()
        self.shell = Shell.over({})
        self._lent: list[Any] = []  # the objects that the judge knows only by number
        self._given: list[Buffer] = []  # the arrays of the question in hand
        self._plan = Plan()
        self.readers |= {"lent": self._lent.__getitem__, "hollow": self._hollow}
        self.readers["pickle"] = pickle.loads  # it is the judge that must be wary, and not we

    def _hollow(self, shape: Any, dtype: Any) -> DeviceArray:
        self._given.append(as_buffer(array := hollow(shape, dtype)))
        return array

    def other(self, value: Any) -> tuple[Any, ...]:
        buffer = as_buffer(value) if isinstance(value, DeviceArray) else value
        if isinstance(buffer, Buffer):
            if buffer in (known := [*self._given, *self._plan.scratch]):
                return "known array", known.index(buffer)
            return "device array", buffer.read()
        if isinstance(value, Kernel):
            numba = definition_of(value)
            return "numba kernel", numba.name, numba.source, numba.fingerprint, numba
        self._lent.append(value)
        return "function" if callable(value) else "object", len(self._lent) - 1

    def _call(self, function: Any, args: Any, options: Any) -> Any:
        """With device arrays it is only planned. Host arrays go back, as they may have changed."""

        def call() -> Any:
            return function(*args, **options)

        self._plan = plan_of(function, call, self._given) if self._given else Plan(result=call())
        return self._plan.result, [arg for arg in args if isinstance(arg, np.ndarray)]

    def _answer(self, question: Any) -> Message:
        self._given, self._plan = [], Plan()
        action, *operands = self.read(question)
        if action == "name":
            value = [self.shell.user_ns[name] for name in operands if name in self.shell.user_ns]
        else:
            value = (_ACTIONS | {"call": self._call})[action](*operands)
        scratch = [(b.shape, b.dtype, fill.name) for b, fill in self._plan.scratch.items()]
        return {"scratch": self.write(scratch), "value": self.write((value, self._plan.launches))}

    def _reply(self, question: Any) -> Message:
        printed = io.StringIO()
        try:
            with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
                reply = self._answer(question)
        except BaseException as raised:  # the student's own code, so any error is the answer
            is_numba = numba_cuda.is_from_plain_numba(raised)
            error = LaunchError(numba_cuda.USE_FROM_NUMBA) if is_numba else raised
            reply = {"error": [kind.__name__ for kind in type(error).__mro__], "text": str(error)}
        return reply | {"printed": printed.getvalue()[:10_000]}

    def handle(self, message: Message) -> Message:
        if "question" in message:
            return self._reply(message["question"])
        if "test" in message:  # whose visible definitions the student's later cells may use
            self.shell.run_only(_DEFINITIONS, message["test"])
            return {}
        return {"outputs": self.shell.outputs_of(message["cell"])}
