"""What a real GPU measured and printed, stored for machines that have none.

There is one JSON file for each GPU model. While `matmul-lab record` runs a lesson, the lesson's
process adds to a journal what it measures, and what it looked for in vain.
"""

import datetime
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from ..errors import InputError
from ..files import IS_CHECKOUT, write_atomically

FORMAT = 1
JOURNAL = "MATMUL_LAB_JOURNAL"
PACKAGED = Path(__file__).parent / "recorded"
Entry = dict[str, Any]  # "what" for the reader, then "seconds" (median, low, high) or "text"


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
        if stored["format"] == FORMAT:
            return Recording(stored["gpu"], stored["date"], dict(stored["entries"]))
    except OSError as error:
        raise InputError(f"Cannot read the recording {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Delete it, or record again.") from None
    raise InputError(f"{path} has format {stored['format']}, which needs a newer Matmul Lab.")


def available() -> list[Recording]:
    """Every recording: the user's own before the course's, and newer before older."""
    return [
        recording
        for folder in (user_folder(), PACKAGED)
        for recording in sorted(map(_read, folder.glob("*.json")), key=lambda r: r.date)[::-1]
    ]


def best_for(keys: list[str]) -> Recording:
    """The recording that has most of these. One plot never mixes two GPUs."""
    candidates = available() or [Recording("", "", {})]
    return max(candidates, key=lambda each: sum(key in each.entries for key in keys))


def note(key: str, entry: Entry) -> None:
    """Add to the journal, if one is being kept. An entry with only "what" is one not found."""
    if journal := os.environ.get(JOURNAL):
        with open(journal, "a", encoding="utf-8") as file:
            print(json.dumps([key, entry]), file=file)


def read_journal(path: Path) -> dict[str, Entry]:
    """The first entry for each key."""
    return dict(map(json.loads, reversed(path.read_text(encoding="utf-8").splitlines())))


def save(gpu: str, entries: dict[str, Entry], replace: bool) -> Path:
    """Store entries in this GPU's file, in place of its old ones or beside them."""
    folder = PACKAGED if IS_CHECKOUT else user_folder()
    path = folder / f"{re.sub(r'[^a-z0-9]+', '-', gpu.lower()).strip('-')}.json"
    if path.exists() and not replace:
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
