"""Read a teacher's TOML file, and its tables as records."""

import dataclasses
import difflib
import tomllib
import typing
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar

from ..errors import InputError

T = TypeVar("T")
_LARGEST = 1 << 20  # bytes of a file
_KINDS = {str: "text", list: "a list", dict: "a table", bool: "true or false", float: "a number"}


def load(path: Path, what: str) -> dict[str, Any]:
    """`what` is the kind of file, such as "sheet"."""
    try:
        with path.open("rb") as file:
            if len(content := file.read(_LARGEST + 1)) > _LARGEST:
                raise InputError(f"{path} is larger than a {what} may be, which is 1 MB.")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from None


def as_record(record: type[T], table: dict[str, Any]) -> T:
    """A dataclass with these fields, each of which must have its declared type."""
    types = {own.name: own.type for own in dataclasses.fields(typing.cast(Any, record))}
    for key, value in table.items():
        if key not in types:
            likely = difflib.get_close_matches(key.lower(), types) or types
            raise InputError(f"there is no field `{key}`. Try {', '.join(likely)}.")
        wanted: Any = types[key]
        wanted = typing.get_args(wanted)[0] if isinstance(wanted, UnionType) else wanted
        kind = typing.get_origin(wanted) or wanted
        if kind in _KINDS and not isinstance(value, (int, float) if kind is float else kind):
            raise InputError(f"`{key}` must be {_KINDS[kind]}, not {value!r}.")
    return record(**table)
