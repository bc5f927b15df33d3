"""Start and end the processes that run cells.

Importing the library takes longer than most tests. So on Linux one process imports it, and forks
the others. It is told nothing about any course, so it has nothing to pass on to a student's.
"""

import contextlib
import functools
import gc
import multiprocessing.util
import os
import re
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import IO, Any

import psutil

from ...compiler import cache
from ...launch import devices
from .channel import Channel

_COMMAND = [sys.executable, "-P", "-m", "matmul_lab.worker"]
_SECRET = re.compile("TOKEN|SECRET|PASSWORD|CREDENTIAL|KEY", re.IGNORECASE)
_forking = threading.Lock()


def family(pid: int | None) -> list[psutil.Process]:
    """A process, and then all that it has started."""
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    return []


def kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


def environment() -> dict[str, str]:
    """Ours, without its credentials, and with what makes marks the same on every machine."""
    kept = {name: value for name, value in os.environ.items() if not _SECRET.search(name)}
    return kept | {
        devices.SETTING: "simulator",
        cache.SETTING: str(cache.folder().parent.absolute()),
        "OPENBLAS_NUM_THREADS": "1",
        "MPLBACKEND": "module://matplotlib_inline.backend_inline",
    }


def collect_less_garbage() -> None:
    """For a process that marks: sweeping all that has been imported, again and again, is slow."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 50)


def _spawn(*words: str, **streams: Any) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [*_COMMAND, *words], env=environment(), start_new_session=True, **streams
    )


@functools.cache
def _fork_server() -> socket.socket:
    ours, theirs = socket.socketpair()
    with theirs:
        server = _spawn("--fork", stdin=theirs, stdout=subprocess.DEVNULL)

    def stop() -> None:
        ours.close()
        server.wait()

    # Unlike `atexit`, this is also called when a worker of a pool ends.
    multiprocessing.util.Finalize(None, stop, exitpriority=0)
    return ours


def serve_forks(work: Callable[[IO[bytes], IO[bytes]], None]) -> None:
    """The fork server: for each socket that it is sent, a child does `work` over that socket."""
    requests = socket.socket(fileno=0)
    while handles := socket.recv_fds(requests, 1, 1)[1]:
        if not (pid := os.fork()):
            requests.detach()
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.setsid()
            return work(open(handles[0], "rb"), open(os.dup(handles[0]), "wb"))
        os.close(handles[0])
        requests.sendall(pid.to_bytes(8))
        while os.waitpid(-1, os.WNOHANG)[0] not in (0, pid):
            pass
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()


def start() -> tuple[psutil.Process, Channel]:
    """A new process, which waits to be told its role."""
    if sys.platform != "linux":
        child: Any = _spawn(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        threading.Thread(target=child.wait, daemon=True).start()
        return psutil.Process(child.pid), Channel(child.stdout, child.stdin)
    ours, theirs = socket.socketpair()
    with _forking, ours, theirs:
        try:
            socket.send_fds(_fork_server(), [b"."], [theirs.fileno()])
            pid = int.from_bytes(_fork_server().recv(8))
            if not pid:
                raise ConnectionError("The process that starts the others has ended.")
        except ConnectionError:
            _fork_server.cache_clear()
            raise
        return psutil.Process(pid), Channel(ours.makefile("rb"), ours.makefile("wb"))
