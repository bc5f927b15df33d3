"""The process that runs a student's cells, or the tests of them. Marking starts it."""

import _thread
import contextlib
import functools
import json
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from . import confinement, grading, magic  # noqa: F401  (imported once, for every fork)
from .course.judging import processes
from .course.judging.channel import Channel, Message
from .course.judging.judge import Judge
from .course.judging.student import Student
from .files import KERNELS, PACKAGE

_SYSTEM = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/opt",
    "/nix/store",
    "/proc",
    "/sys",
]


def _installed() -> list[Path]:
    """Where Python, its libraries and the compilers are."""
    python = (sys.prefix, sys.base_prefix, *sys.path, *os.get_exec_path())
    return [*(Path(name) for name in (*_SYSTEM, *python) if os.path.isabs(name)), PACKAGE, KERNELS]


def _confine(place: Message) -> None:
    paths = ([Path(name) for name in place[key]] for key in ("readable", "writable", "hidden"))
    readable, writable, hidden = paths
    confinement.confine([*_installed(), *readable], writable, hidden)


def _enter_program(place: Message, judges_folder: str) -> None:
    """A student's program starts among the student's files, unless its test chose a folder."""
    if os.path.samefile(".", judges_folder):
        os.chdir(place["folder"])
    _confine(place)


def _settle(role: Message) -> None:
    os.environ.clear()
    os.environ.update(role["environment"])
    tempfile.tempdir = None
    np.random.seed()  # or every fork would draw the same numbers
    os.chdir(folder := role["place"]["folder"])
    _confine(role["place"])
    if "programs" in role:
        confinement.before_program.set(functools.partial(_enter_program, role["programs"], folder))
    sys.path.insert(0, "")


class _Interrupts:
    """Lets the marker interrupt a cell, as Jupyter's stop button does, but never a message."""

    def __init__(self) -> None:
        self._are_allowed, self._main = False, _thread.get_ident()
        signal.signal(signal.SIGINT, self._raise)

    def _raise(self, *_: object) -> None:
        if self._are_allowed:
            raise KeyboardInterrupt

    @contextlib.contextmanager
    def allowed(self, are_allowed: bool) -> Iterator[None]:
        before, self._are_allowed = self._are_allowed, are_allowed
        try:
            yield
        finally:
            self._are_allowed = before

    def intercept(self, message: Message | None) -> bool:
        if message is None:  # the marker has gone
            processes.kill(processes.family(os.getpid())[::-1])
        elif "interrupt" not in message:
            return False
        elif sys.platform == "win32":
            _thread.interrupt_main()
        else:
            signal.pthread_kill(self._main, signal.SIGINT)  # which also ends a sleep
        return True


def work(incoming: IO[bytes], outgoing: IO[bytes]) -> None:
    _settle(role := json.loads(incoming.readline()))
    interrupts = _Interrupts()
    channel = Channel(incoming, outgoing, interrupts.intercept)

    def ask(question: Message) -> Message:
        with interrupts.allowed(False):
            channel.send(question)
            return channel.receive()

    side = Judge(ask) if role["is_judge"] else Student()
    magic.register(side.shell)
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    while True:
        message = channel.receive()
        try:
            with interrupts.allowed(True):
                reply = side.handle(message)
        except KeyboardInterrupt:
            reply = {}
        channel.send(reply)


if __name__ == "__main__":
    processes.collect_less_garbage()
    if "--fork" in sys.argv:
        processes.serve_forks(work)
    else:
        work(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
