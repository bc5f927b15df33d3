"""The runtime's end of the connection to a program. `cpp/client.cpp` has the other."""

import enum
import os
import select
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..runtime.memory import Array
from .process import TICK, Process
from .sources import Place

_MOST_ARGS = 40
_REQUEST = struct.Struct(f"32s224s4q{_MOST_ARGS}Q")
_COMMAND = struct.Struct("4Q")
_LONGEST_PART = 1 << 20  # bytes, between looks at the limits


class _Action(enum.IntEnum):
    RETURN = 0
    SEND = 1
    RECEIVE = 2
    MAP = 3
    UNMAP = 4
    PROTECT = 5
    PRINT = 6


class Request(NamedTuple):
    """A call that the program has made."""

    name: str
    place: Place
    busy: float  # seconds that the program has worked since its last call
    clock_reads: int  # so far
    args: tuple[int, ...]  # each as an unsigned number of 64 bits


class Ended(Exception):
    """The program has gone."""


class Signalled(Exception):
    """The program has crashed on a pointer that it gave to a call."""

    def __init__(self, request: Request) -> None:
        self.request = request


class Channel:
    def __init__(self, process: Process) -> None:
        self._process, self._socket = process, process.connection

    def _receive(self, target: memoryview) -> None:
        while target:
            while not select.select([self._socket], [], [], TICK)[0]:
                if not self._process.look():
                    raise Ended
            try:
                count = self._socket.recv_into(target[:_LONGEST_PART])
            except ConnectionError:
                raise Ended from None
            if not count:
                raise Ended
            target = target[count:]

    def _send(self, data: bytes | memoryview) -> None:
        try:
            self._socket.sendall(data)
        except ConnectionError:
            raise Ended from None

    def _command(self, action: _Action, address: int = 0, size: int = 0, detail: int = 0) -> None:
        self._send(_COMMAND.pack(action, address, size, detail))

    def next_request(self) -> Request:
        self._receive(memoryview(raw := bytearray(_REQUEST.size)))
        name, file, line, busy, clock_reads, count, *args = _REQUEST.unpack(raw)
        name, file = (text.rstrip(b"\0").decode(errors="replace") for text in (name, file))
        return Request(name, Place(file, line), busy / 1e9, clock_reads, tuple(args[:count]))

    def _answer(self) -> int:
        if (request := self.next_request()).name != "answer":
            raise Signalled(request)
        return request.args[0]

    def reply(self, code: int, waited: float) -> None:
        """End a call, for which a GPU would have kept the program `waited` seconds."""
        self._command(_Action.RETURN, size=round(waited * 1e9), detail=code)

    def read(self, address: int, size: int) -> Array:
        self._command(_Action.SEND, address, size)
        self._answer()
        self._receive((data := np.empty(size, np.uint8)).data)
        return data

    def write(self, address: int, data: Array) -> None:
        self._command(_Action.RECEIVE, address, data.size)
        self._answer()
        self._send(np.ascontiguousarray(data).data)

    def map(self, address: int, size: int, file: Path) -> bool:
        """Have a file's bytes appear at this address in the program, if that is free."""
        self._command(_Action.MAP, address, size, len(path := os.fsencode(file)))
        self._send(path)
        return bool(self._answer())

    def unmap(self, address: int, size: int) -> None:
        self._command(_Action.UNMAP, address, size)

    def protect(self, address: int, size: int, allowed: int) -> None:
        self._command(_Action.PROTECT, address, size, allowed)

    def print(self, text: str) -> None:
        """Put text on the program's stdout, in its turn."""
        self._command(_Action.PRINT, size=len(data := text.encode()))
        self._send(data)
