"""A program's process: start it, collect what it prints, hold it to its limits, and end it."""

import contextlib
import enum
import math
import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, BinaryIO

import psutil

from .. import confinement

MOST_OUTPUT = 32 << 20  # bytes
MOST_MEMORY = 4 << 30
MOST_FILE = 1 << 30
CALLS_ALLOWANCE = 4  # CUDA's calls together may take this many times the host's seconds
TICK = 0.02  # seconds between looks at a busy program
_GRACE = 2.0  # seconds for a program to say where it is, before it is killed


class Limit(enum.Enum):
    HOST_TIME = enum.auto()
    CALL_TIME = enum.auto()
    OUTPUT = enum.auto()
    MEMORY = enum.auto()


@dataclass(frozen=True)
class Terminal:
    """Where a program's output goes as it is printed."""

    stdout: BinaryIO
    stderr: BinaryIO


def kill_with_children(process: "subprocess.Popen[Any]") -> None:
    """End a process that was started in a session of its own, and all that it has started."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


class Process:
    """A context manager, which leaves nothing running."""

    def __init__(
        self,
        executable: Path,
        argv: Sequence[str],
        stdin: IO[bytes] | None,
        terminal: Terminal | None,
        seconds: float,
    ) -> None:
        """With no `stdin`, the program reads ours."""
        self.seconds, self._exceeded_at = seconds, math.inf
        self.exceeded: Limit | None = None
        self._output_error: OSError | None = None
        self._printed, self._size = list[bytes](), 0
        self._is_interactive = stdin is None and os.isatty(0)
        self.connection, theirs = socket.socketpair()
        # The system's limit is only a backstop, and counts every thread's time.
        backstop = math.ceil(seconds * (2 + (os.cpu_count() or 1))) + 10
        with theirs:
            self._child = subprocess.Popen(
                argv,
                executable=executable,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if terminal else subprocess.STDOUT,
                bufsize=0,
                env=os.environ
                | {"MATMUL_LAB_RUNTIME": f"{theirs.fileno()} {backstop} {MOST_FILE}"},
                start_new_session=True,
                pass_fds=[theirs.fileno()],
                preexec_fn=confinement.before_program.get(),
            )
        self._watched = psutil.Process(self._child.pid)
        self._next_look = time.monotonic()
        self._in_calls = self._asleep = 0.0
        pipes = [(self._child.stdout, terminal and terminal.stdout)]
        pipes += [(self._child.stderr, terminal.stderr)] if terminal else []
        self._readers = [threading.Thread(target=self._drain, args=p, daemon=True) for p in pipes]
        for reader in self._readers:
            reader.start()

    def _drain(self, pipe: IO[bytes], echo: BinaryIO | None) -> None:
        with pipe:
            while part := pipe.read(1 << 16):
                self._size += len(part)
                if self._size <= MOST_OUTPUT:
                    self._printed.append(part)
                    if echo:
                        self._echo(part, echo)

    def _echo(self, part: bytes, terminal: BinaryIO) -> None:
        """If the output has nowhere to go, that ends the run, and is no fault of the program's."""
        try:
            while part:  # past any buffer, which would fail again when Python ends
                part = part[os.write(terminal.fileno(), part) :]
        except OSError as error:
            self._output_error = OSError(error.errno, error.strerror, "the program's output")
            kill_with_children(self._child)

    def charge(self, seconds: float) -> None:
        """Count time that was the runtime's, not the program's own."""
        self._in_calls += seconds

    def _broken_limit(self, is_in_call: bool) -> Limit | None:
        """Time spent waiting for a core is not counted, so a busy machine stops it no sooner."""
        with self._watched.oneshot():
            memory, cpu = self._watched.memory_info().rss, sum(self._watched.cpu_times()[:2])
            is_asleep = self._watched.status() != psutil.STATUS_RUNNING
        if is_asleep and not (is_in_call or self._is_interactive):
            self._asleep += TICK
        broken = {
            Limit.OUTPUT: self._size > MOST_OUTPUT,
            Limit.MEMORY: memory > MOST_MEMORY,
            Limit.HOST_TIME: cpu + self._asleep > self.seconds,
            Limit.CALL_TIME: self._in_calls > CALLS_ALLOWANCE * self.seconds,
        }
        return next((limit for limit, is_broken in broken.items() if is_broken), None)

    def look(self, is_in_call: bool = False) -> bool:
        """Whether it still runs. Past a limit, it is signalled to say where it is."""
        if (now := time.monotonic()) < self._next_look:
            return True
        self._next_look = now + TICK
        if self._child.poll() is not None or now > self._exceeded_at + _GRACE:
            return False
        with contextlib.suppress(psutil.Error):
            if not self.exceeded and (limit := self._broken_limit(is_in_call)):
                self.exceeded, self._exceeded_at = limit, now
        if self.exceeded and not is_in_call:
            self._child.send_signal(signal.SIGXCPU)
        return True

    def end(self, wait: bool) -> int:
        """Its status. Unless it is to be waited for, it is killed at once."""
        while wait and self.look():
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(TICK)
                break
        kill_with_children(self._child)
        status = self._child.wait()
        for reader in self._readers:
            reader.join(_GRACE)
        if self._output_error:
            raise self._output_error
        if self._size > MOST_OUTPUT:
            self.exceeded = self.exceeded or Limit.OUTPUT
        return status

    @property
    def output(self) -> str:
        return b"".join(self._printed).decode(errors="replace")

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        if self._child.returncode is None:
            self.end(wait=False)
        self.connection.close()
