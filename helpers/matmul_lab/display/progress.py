"""A progress bar that appears only when work takes a while, and that nbval never sees."""

import html
import sys
import time
from typing import Any

from .notebook import in_notebook, publish

_PATIENCE, _INTERVAL = 1.0, 0.25  # seconds


class Progress:
    def __init__(self, label: str) -> None:
        self._label, self._due = label, time.monotonic() + _PATIENCE
        self._handle: Any = None
        self._printed = False

    def __enter__(self) -> "Progress":
        return self

    def update(self, fraction: float) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _INTERVAL
        if in_notebook():
            self._handle = self._handle or publish({}, display_id=True)
            bar = f'{html.escape(self._label)} <progress value="{fraction:.3f}"></progress>'
            self._handle.update({"text/html": f"{bar} {fraction:.0%}"}, raw=True)
        elif sys.stderr.isatty():
            self._printed = True
            bar = "#" * round(30 * fraction)
            print(f"\r{self._label} [{bar:<30}] {fraction:.0%}", end="", file=sys.stderr)

    def __exit__(self, *_: object) -> None:
        if self._handle:
            self._handle.update({}, raw=True)
        if self._printed:
            print("\r\033[K", end="", file=sys.stderr)
