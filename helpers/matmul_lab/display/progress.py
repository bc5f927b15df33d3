"""One line of progress, which appears only when work takes a while, and which nbval never sees.

The work only notes what it is doing, which takes microseconds. A thread of ours does the drawing,
so the line appears even while the work is inside one long call to a compiler.
"""

import contextlib
import contextvars
import html
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Protocol

from ..errors import interruptible
from .notebook import in_notebook, publish

_PATIENCE = 1.0  # seconds before the line appears
_INTERVAL = 0.25  # seconds between drawings
_BAR_WIDTH = 20  # characters, in a terminal


class _Surface(Protocol):
    def draw(self, label: str, fraction: float | None, status: str) -> None: ...

    def erase(self) -> None: ...


class _Cell:
    """An output that starts and ends empty: nbval compares the start, and a file keeps the end."""

    def __init__(self) -> None:
        self._handle = publish({}, display_id=True)

    def draw(self, label: str, fraction: float | None, status: str) -> None:
        value = "" if fraction is None else f' value="{fraction:.3f}"'
        markup = f"<progress{value}></progress> {html.escape(label)} {status}"
        self._handle.update({"text/html": markup}, raw=True)

    def erase(self) -> None:
        self._handle.update({}, raw=True)


class _Terminal:
    def __init__(self) -> None:
        self._stream = sys.stderr

    def draw(self, label: str, fraction: float | None, status: str) -> None:
        if fraction is not None:
            status = f"[{'#' * round(_BAR_WIDTH * fraction):<{_BAR_WIDTH}}] {status}"
        room = max(shutil.get_terminal_size().columns - len(status) - 2, 0)  # it must not wrap
        print(f"\r{label[:room]} {status}\033[K", end="", file=self._stream, flush=True)

    def erase(self) -> None:
        print("\r\033[K", end="", file=self._stream, flush=True)


def _kind_of_surface() -> Callable[[], _Surface] | None:
    """Where the line would go; None if nobody is watching, as when stderr is a file."""
    if in_notebook():
        return _Cell
    return _Terminal if sys.stderr and sys.stderr.isatty() else None


class _Line:
    """The line that all the work in progress shares, from whatever thread."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._tasks: list[Progress] = []  # outermost first
        self._since = 0.0
        self._context = contextvars.Context()  # the work's own, by which Jupyter knows its cell
        self._surface: _Surface | None = None
        self._is_ticking = False

    def add(self, task: "Progress") -> None:
        with self._lock:
            if not self._tasks:
                self._since, self._context = time.monotonic(), contextvars.copy_context()
            if not self._is_ticking and _kind_of_surface():
                threading.Thread(target=self._tick, name="progress", daemon=True).start()
                self._is_ticking = True
            self._tasks.append(task)

    def remove(self, task: "Progress") -> None:
        if task in self._tasks:  # first, because an interrupt may come while we wait for the lock
            self._tasks.remove(task)
        with self._lock:
            if not self._tasks:
                self._erase()

    def _tick(self) -> None:
        while True:
            time.sleep(_INTERVAL)
            with self._lock:
                self._is_ticking = False  # and so it stays, should the drawing fail
                if not (tasks := self._tasks.copy()):
                    self._erase()
                    return
                if (seconds := time.monotonic() - self._since) >= _PATIENCE:
                    self._context.run(self._draw, tasks, seconds)
                self._is_ticking = True

    def _draw(self, tasks: list["Progress"], seconds: float) -> None:
        if not self._surface and (kind := _kind_of_surface()):
            self._surface = kind()
        label = ": ".join(dict.fromkeys([tasks[0].label, tasks[-1].label]))
        fraction = next((task.fraction for task in tasks if task.fraction is not None), None)
        percent = "" if fraction is None else f"{fraction:.0%} "
        if self._surface:
            self._surface.draw(label, fraction, f"{percent}({seconds:.0f} s)")

    def _erase(self) -> None:
        surface, self._surface = self._surface, None
        if surface:
            self._context.run(surface.erase)


_line = _Line()
if sys.platform != "win32":  # a forked process has none of its parent's threads
    os.register_at_fork(after_in_child=_line.reset)


class Progress:
    """Work that may take a while: `with Progress(label) as bar`, and perhaps `bar.update(0.5)`.

    Nested work shares the line. It names the outermost task and the innermost, and its bar is that
    of the outermost task that has given a fraction.
    """

    def __init__(self, label: str) -> None:
        self.label = label
        self.fraction: float | None = None

    def __enter__(self) -> "Progress":
        _line.add(self)
        return self

    def update(self, fraction: float) -> None:
        self.fraction = fraction

    def __exit__(self, *_: object) -> None:
        _line.remove(self)


@contextlib.contextmanager
def waiting(label: str) -> Iterator[None]:
    """Work that a learner waits for. It shows progress, and an interrupt gives no traceback."""
    with interruptible(lambda: f"{label[0].lower()}{label[1:]} was stopped."), Progress(label):
        yield
