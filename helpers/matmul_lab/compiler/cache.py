"""A cache on disk for what compilers make, which any number of processes may share.

It needs no lock. An entry appears whole or not at all, because it is written under another name
and then renamed, and gzip's checksum exposes any later damage. Whatever goes wrong, the answer is
"not there", and the price is one compilation.
"""

import contextlib
import gzip
import hashlib
import json
import os
import tempfile
import zlib
from pathlib import Path

import platformdirs

SETTING = "MATMUL_LAB_CACHE"
FORMAT = 1
MOST_BYTES = 256 * 2**20
# One folder for each first digit of a key, so that making room looks at a sixteenth of the files.
_SHARDS = 16


def folder() -> Path:
    """Where the entries are kept."""
    chosen = os.environ.get(SETTING) or platformdirs.user_cache_dir("matmul-lab", appauthor=False)
    return Path(chosen).expanduser() / f"compiled-v{FORMAT}"


def key_of(*parts: object) -> str:
    """The name of the entry that depends on just these parts, which JSON must be able to hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def _path(key: str) -> Path:
    return folder() / key[0] / f"{key}.gz"


def read(key: str) -> bytes | None:
    """What was stored under `key`, or None."""
    path = _path(key)
    try:
        stored_key, _, data = gzip.decompress(path.read_bytes()).partition(b"\n")
    except (OSError, EOFError, zlib.error):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # its time of modification is its time of last use
    return data if stored_key == key.encode() else None


def write(key: str, data: bytes) -> None:
    """Store `data` under `key`, if the disk allows."""
    path = _path(key)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        handle, draft = tempfile.mkstemp(dir=path.parent, suffix=".part")
        try:
            with open(handle, "wb") as file:
                file.write(gzip.compress(key.encode() + b"\n" + data, compresslevel=3))
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
        _make_room(path.parent)


def _make_room(shard: Path) -> None:
    """Keep the most recently used files that fit in the shard's share of the limit."""
    files = []
    for entry in os.scandir(shard):
        with contextlib.suppress(OSError):  # another process has just removed it
            status = entry.stat()
            files.append((status.st_mtime_ns, status.st_size, entry.path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > MOST_BYTES // _SHARDS:
            Path(path).unlink(missing_ok=True)
