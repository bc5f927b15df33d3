"""Messages between two processes, as lines of JSON. Threads do the waiting, so neither can hang."""

import contextlib
import json
import queue
import threading
from collections.abc import Callable
from typing import IO, Any

Message = dict[str, Any]
_LONGEST = 256 << 20  # bytes


class Channel:
    def __init__(
        self,
        incoming: IO[bytes],
        outgoing: IO[bytes],
        intercept: Callable[[Message | None], bool] = lambda message: False,
    ) -> None:
        """`intercept` sees each message as it arrives, and says whether it has dealt with it."""
        self._received = queue.Queue[Message | None](maxsize=4)
        self._to_send = queue.SimpleQueue[bytes]()
        threading.Thread(target=self._read, args=(incoming, intercept), daemon=True).start()
        threading.Thread(target=self._write, args=(outgoing,), daemon=True).start()

    def _read(self, file: IO[bytes], intercept: Callable[[Message | None], bool]) -> None:
        with contextlib.suppress(OSError, ValueError, RecursionError), file:
            while isinstance(message := json.loads(file.readline(_LONGEST)), dict):
                if not intercept(message):
                    self._received.put(message)
        intercept(None)
        self._received.put(None)

    def _write(self, file: IO[bytes]) -> None:
        with contextlib.suppress(OSError), file:
            while line := self._to_send.get():
                file.write(line)
                file.flush()

    def send(self, message: Message) -> None:
        self._to_send.put(json.dumps(message).encode() + b"\n")

    def receive(self, seconds: float | None = None) -> Message:
        """Raises TimeoutError, or EOFError once the other side has ended or sent nonsense."""
        try:
            message = self._received.get(timeout=seconds)
        except queue.Empty:
            raise TimeoutError from None
        if message is None:
            raise EOFError
        return message

    def close(self) -> None:
        self._to_send.put(b"")
