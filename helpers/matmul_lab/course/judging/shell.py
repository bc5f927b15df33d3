"""Run cells as Jupyter would, and keep their outputs. A Jupyter kernel would need the network."""

import ast
import contextlib
import io
import subprocess
import symtable
import traceback
from base64 import b64encode
from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

Output = dict[str, Any]
_MOST_PRINTED = 1 << 20  # characters of one stream; nbgrader then keeps far fewer


def _bundle(data: dict[str, Any]) -> dict[str, Any]:
    texts = {kind: b64encode(x).decode() if isinstance(x, bytes) else x for kind, x in data.items()}
    return {kind: x for kind, x in texts.items() if isinstance(x, str) and "json" not in kind}


class _Stream(io.TextIOBase):
    def __init__(self, outputs: list[Output], name: str) -> None:
        self._outputs, self._name, self._room = outputs, name, _MOST_PRINTED

    def write(self, text: str) -> int:
        if kept := text[: self._room]:
            if not self._outputs or self._outputs[-1].get("name") != self._name:
                self._outputs.append({"output_type": "stream", "name": self._name, "text": ""})
            self._outputs[-1]["text"] += kept
            self._room -= len(kept)
        return len(text)


class _Results(DisplayHook):
    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, format_dict: Any, md_dict: Any = None) -> None:
        shell: Any = self.shell
        shell.outputs.append({"output_type": "execute_result", "data": _bundle(format_dict)})


class _Displays(DisplayPublisher):
    def publish(self, data: Any, *_: Any, **options: Any) -> None:
        shell: Any = self.shell
        name = (options.get("transient") or {}).get("display_id")
        if not options.get("update"):
            shell.outputs.append({"output_type": "display_data", "data": _bundle(data), "id": name})
        for output in shell.outputs if name else ():
            if output.get("id") == name:
                output["data"] = _bundle(data)

    def clear_output(self, wait: bool = False) -> None:
        pass


class Shell(InteractiveShell):
    outputs: list[Output]
    run_cell: Any
    transform_cell: Any
    var_expand: Any

    @classmethod
    def over(cls, namespace: dict[str, Any]) -> "Shell":
        config = Config({"HistoryManager": {"enabled": False}})
        classes = {"displayhook_class": _Results, "display_pub_class": _Displays}
        return cls.instance(user_ns=namespace, config=config, **classes)

    def enable_gui(self, gui: Any = None) -> None:
        pass

    def ask_exit(self) -> None:
        pass

    def system(self, cmd: str) -> None:
        """`!command`, with no terminal."""
        command, merged = self.var_expand(cmd, depth=1), subprocess.STDOUT
        done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=merged)
        print(done.stdout.decode(errors="replace"), end="")

    def lines_of(self, error: BaseException, usual: list[str]) -> list[str]:
        """How an error is shown."""
        return usual

    def _showtraceback(self, etype: Any, evalue: Any, stb: Any) -> None:
        message = "".join(traceback.format_exception_only(evalue)).partition(": ")[2].strip()
        error = {"ename": etype.__name__, "evalue": message}
        self.outputs.append(
            {"output_type": "error", **error, "traceback": self.lines_of(evalue, stb)}
        )

    def python_of(self, cell: str) -> str:
        """A cell with its magics written as calls; "" if it has a syntax error."""
        try:
            symtable.symtable(python := self.transform_cell(cell), "", "exec")
        except SyntaxError:
            return ""
        return str(python)

    def run_only(self, kinds: tuple[type, ...], cell: str) -> None:
        """Run a cell's statements of these kinds, and keep no output."""
        for statement in ast.parse(self.python_of(cell)).body:
            if isinstance(statement, kinds):
                self.outputs_of(ast.unparse(statement))

    def outputs_of(self, source: str) -> list[Output]:
        self.outputs = []
        with (
            contextlib.redirect_stdout(_Stream(self.outputs, "stdout")),
            contextlib.redirect_stderr(_Stream(self.outputs, "stderr")),
        ):
            result = self.run_cell(source, store_history=True)
        error = result.error_before_exec or result.error_in_exec
        if error and not any(output["output_type"] == "error" for output in self.outputs):
            self._showtraceback(type(error), error, traceback.format_exception_only(error))
        return self.outputs
