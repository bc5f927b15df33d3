"""Confine a process, and all that it starts, to some folders and off the network.

Linux lets any user do so. Landlock limits which files a process may open, and keeps it from
tracing or signalling those outside. A seccomp filter refuses the system calls that Landlock does
not cover. Neither can be undone.
"""

import ctypes
import errno
import os
import platform
import struct
import sys
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

# What a student's whole program calls between `fork` and `exec`, while it is being judged.
before_program: ContextVar[Callable[[], None] | None] = ContextVar("before_program", default=None)

# From <linux/landlock.h>. Each version of Landlock knows more kinds of access to files.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_KINDS_OF_ACCESS = {1: 13, 2: 14, 3: 15, 4: 15, 5: 16}
_EXECUTE, _WRITE, _READ, _LIST, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_MAKE_DEVICES = 1 << 6 | 1 << 11
_GUARDS_TRUNCATION, _GUARDS_SIGNALS = 3, 6  # the first versions that do
_SIGNALS_AND_ABSTRACT_SOCKETS = 3
_SET_SECCOMP, _SET_NO_NEW_PRIVS, _FILTER = 22, 38, 2
_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")


class _Calls(NamedTuple):
    """The numbers of one processor's system calls."""

    architecture: int
    refused: tuple[int, ...]  # socket, connect, io_uring_setup
    ignored: tuple[int, ...]  # all forms of chmod, chown and setxattr, which could open a folder up


_CALLS = {
    "x86_64": _Calls(
        0xC000003E, (41, 42, 425), (90, 91, 268, 452, 92, 93, 94, 260, 188, 189, 190, 463)
    ),
    "aarch64": _Calls(0xC00000B7, (198, 203, 425), (52, 53, 452, 54, 55, 5, 6, 7, 463)),
}


def _call(function: str, *args: int | bytes | None) -> int:
    words = (ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args)
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*words)
    if result < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return result


def version() -> int:
    """That of Landlock; 0 if nothing can be confined here."""
    if sys.platform != "linux" or platform.machine() not in _CALLS:
        return 0
    try:
        return _call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def shortfall() -> str:
    """What to tell a teacher before students' code is run; "" if it is wholly confined."""
    if (found := version()) >= _GUARDS_TRUNCATION:
        return ""
    danger = "empty your files" if found else "read and change your files, and use the network"
    return (
        "This system cannot confine students' code, which needs Linux 6.2 or later with Landlock. "
        f"A submission that sets out to could {danger}. Keep a copy of the course, or mark it in "
        "a container or on another machine."
    )


def _apart_from(path: Path, hidden: list[Path]) -> Iterator[Path]:
    """A path, or its parts that hold nothing hidden. Landlock can only allow, and not forbid."""
    if path in hidden:
        return
    if not any(path in each.parents for each in hidden):
        yield path
    elif os.access(path, os.R_OK):
        for child in path.iterdir():
            yield from () if child.is_symlink() else _apart_from(child, hidden)


def _filter_calls() -> None:
    load, if_equal, if_at_least, answer = 0x20, 0x15, 0x35, 0x06  # classic BPF
    allow, fail_with, calls = 0x7FFF0000, 0x50000, _CALLS[platform.machine()]
    refuse = (answer, 0, 0, fail_with | errno.EACCES)
    steps = [(load, 0, 0, 4), (if_equal, 1, 0, calls.architecture), refuse]
    steps += [(load, 0, 0, 0), (if_at_least, 0, 1, 1 << 30), refuse]  # the x32 numbering
    for number in calls.refused:
        steps += [(if_equal, 0, 1, number), refuse]
    for number in calls.ignored:  # they report success, so that copying a file still works
        steps += [(if_equal, 0, 1, number), (answer, 0, 0, fail_with)]
    steps.append((answer, 0, 0, allow))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    _call("prctl", _SET_SECCOMP, _FILTER, struct.pack("HP", len(steps), ctypes.addressof(code)))


def confine(readable: Iterable[Path], writable: Iterable[Path], hidden: Iterable[Path]) -> None:
    """Confine this process, which must have one thread, as far as the system can.

    Of a `hidden` folder it reaches only those parts that are themselves readable or writable.
    """
    if not (found := version()):
        return
    known = (1 << _KINDS_OF_ACCESS[min(found, max(_KINDS_OF_ACCESS))]) - 1
    scopes = _SIGNALS_AND_ABSTRACT_SOCKETS if found >= _GUARDS_SIGNALS else 0
    rules = _call("syscall", _CREATE_RULESET, struct.pack("QQQ", known, 0, scopes), 24, 0)
    secret = [path.resolve() for path in hidden]
    grants = [(path, _EXECUTE | _READ | _LIST) for path in readable]
    grants += [(path, known & ~_MAKE_DEVICES) for path in (*writable, *map(Path, _DEVICES))]
    for whole, access in grants:
        for path in filter(os.path.exists, _apart_from(whole.resolve(), secret)):
            suited = known if path.is_dir() else known & (_EXECUTE | _WRITE | _READ | _TRUNCATE)
            handle = os.open(path, os.O_PATH)
            _call("syscall", _ADD_RULE, rules, 1, struct.pack("=Qi", access & suited, handle), 0)
            os.close(handle)
    _call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _call("syscall", _RESTRICT_SELF, rules, 0)
    os.close(rules)
    _filter_calls()
