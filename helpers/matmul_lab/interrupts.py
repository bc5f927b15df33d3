"""Let Ctrl+C end the `matmul-lab` command quietly while the package is still being imported."""

import signal
import sys
from pathlib import Path

_IS_COMMAND = Path(sys.argv[0] if sys.argv else "").stem == "matmul-lab" or (
    sys.argv[:1] == ["-m"] and sys.orig_argv[-len(sys.argv)] == "matmul_lab"
)
_IS_DEFERRED = _IS_COMMAND and signal.getsignal(signal.SIGINT) is signal.default_int_handler
if _IS_DEFERRED:
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def restore() -> None:
    """From here on, Ctrl+C raises KeyboardInterrupt, so that the command can tidy up."""
    if _IS_DEFERRED:
        signal.signal(signal.SIGINT, signal.default_int_handler)
