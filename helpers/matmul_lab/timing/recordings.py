"""What a real GPU measured and printed, stored for machines that have none.

There is one JSON file for each GPU model. While `matmul-lab record` runs a lesson, the lesson's
process adds to a journal what it measures, and what it looked for in vain.
"""

import contextlib
import datetime
import json
import os
import re
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from ..errors import InputError
from ..files import IS_CHECKOUT, write_atomically
from ..runtime.calibrations import is_part_of
from .migration import from_format_1

FORMAT = 2
JOURNAL, SETTING = "MATMUL_LAB_JOURNAL", "MATMUL_LAB_RECORDING"
_journal: ContextVar[Path | None] = ContextVar("journal", default=None)
PACKAGED = Path(__file__).parent / "recorded"
# "what" for the reader; then "seconds" (median, low, high), or a cell's "text", "png" and "alt"
Entry = dict[str, Any]


@dataclass(frozen=True)
class Recording:
    gpu: str
    date: str
    entries: dict[str, Entry]


def user_folder() -> Path:
    return platformdirs.user_data_path("matmul-lab") / "recorded"


def _read(path: Path) -> Recording:
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] in (1, FORMAT):
            entries = dict(stored["entries"])
            entries = entries if stored["format"] == FORMAT else from_format_1(entries)
            return Recording(stored["gpu"], stored["date"], entries)
    except OSError as error:
        raise InputError(f"Cannot read the recording {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Delete it, or record again.") from None
    raise InputError(f"{path} has format {stored['format']}, which needs a newer Matmul Lab.")


def available() -> list[Recording]:
    """Every recording, or the wished-for GPU's: the user's, newest first, and then the course's."""
    own = sorted(map(_read, user_folder().glob("*.json")), key=lambda r: r.date)[::-1]
    found = [*own, *map(_read, sorted(PACKAGED.glob("*.json")))]
    if not (wish := os.environ.get(SETTING, "").strip()):
        return found
    if wished := [r for r in found if is_part_of(wish, r.gpu)]:
        return wished
    names = ", ".join(dict.fromkeys(recording.gpu for recording in found))
    raise InputError(f"{SETTING} is {wish!r}, but the recorded GPUs are: {names}.")


def best_for(keys: list[str]) -> Recording:
    """The recording that has most of these. One plot never mixes two GPUs."""
    candidates = available() or [Recording("", "", {})]
    return max(candidates, key=lambda each: sum(key in each.entries for key in keys))


def first_with(key: str) -> tuple[Recording, Entry] | None:
    """The first recording that has this key, and its entry."""
    return next(((r, r.entries[key]) for r in available() if key in r.entries), None)


@contextlib.contextmanager
def keeping(journal: Path) -> Iterator[None]:
    """Keep a journal inside this block. Another process is told of it by the variable JOURNAL."""
    token = _journal.set(journal)
    try:
        yield
    finally:
        _journal.reset(token)


def note(key: str, entry: Entry) -> None:
    """Add to the journal, if one is being kept. An entry with only "what" is one not found."""
    if journal := _journal.get() or os.environ.get(JOURNAL):
        with open(journal, "a", encoding="utf-8") as file:
            print(json.dumps([key, entry]), file=file)


def read_journal(path: Path) -> dict[str, Entry]:
    """The first entry for each key."""
    return dict(map(json.loads, reversed(path.read_text(encoding="utf-8").splitlines())))


def save(gpu: str, entries: dict[str, Entry]) -> Path:
    """Add entries to this GPU's file. Its others stay, since older notebooks look them up."""
    folder = PACKAGED if IS_CHECKOUT else user_folder()
    path = folder / f"{re.sub(r'[^a-z0-9]+', '-', gpu.lower()).strip('-')}.json"
    if path.exists():
        entries = _read(path).entries | entries
    ordered = sorted(entries.items(), key=lambda item: (item[1]["what"], item[0]))
    head = json.dumps({"format": FORMAT, "gpu": gpu, "date": str(datetime.date.today())})
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(entry)}" for key, entry in ordered)
    text = f'{head[:-1]}, "entries": {{\n{lines}\n}}}}\n'
    try:
        write_atomically(path, text.encode(), overwrite=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}, which is unchanged: {error.strerror}.") from None
    return path
