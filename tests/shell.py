"""Run cells as a notebook does, in this process."""

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from matmul_lab import magic


def new_notebook():
    """A function that runs a cell, and returns its value or raises its error."""
    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}))
    magic.register(shell)

    def run(source):
        result = shell.run_cell(source)
        result.raise_error()
        return result.result

    return run
