"""Files: where the course's own are, and how to find and to write a user's."""

import errno
import os
import secrets
import shutil
from pathlib import Path

from .errors import InputError

PACKAGE = Path(__file__).parent
IS_CHECKOUT = not (PACKAGE / "kernels").is_dir()
_ROOT = PACKAGE.parents[1] if IS_CHECKOUT else PACKAGE
KERNELS = _ROOT / "kernels"
NOTEBOOKS = _ROOT / "notebooks"


def user_path(given: str | os.PathLike[str]) -> Path:
    """A path as a user gave it, with any `~` expanded."""
    try:
        path = Path(given).expanduser()
        is_nameable = b"\0" not in os.fsencode(path)
    except TypeError:
        raise InputError(f"Expected a path, as a string, not {type(given).__name__}.") from None
    except RuntimeError:
        raise InputError(
            f"Cannot find the home folder that {given} starts with. Give the whole path."
        ) from None
    except UnicodeError:
        is_nameable = False
    if not is_nameable:
        raise InputError(f"{str(path)!r} has a character that no file's name may have.")
    return path


def write_atomically(path: Path, content: bytes, *, overwrite: bool = False) -> bool:
    """Write all of a file or none of it. Returns False if it left an existing file alone.

    The content goes to a draft, which takes the file's name only once it is safely on the disk.
    """
    if overwrite:
        path = Path(os.path.realpath(path))  # a link stays a link
    elif os.path.lexists(path):
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.part")  # `tempfile` would make it private
    try:
        with open(draft, "xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        return _replace(draft, path) if overwrite else _create(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _replace(draft: Path, path: Path) -> bool:
    if path.exists():
        if not os.access(path, os.W_OK):  # a rename would not ask
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
        shutil.copymode(path, draft)
    os.replace(draft, path)
    return True


def _create(draft: Path, path: Path) -> bool:
    try:
        os.link(draft, path)  # unlike a rename, this fails if the name has been taken meanwhile
    except OSError:  # it has, or the disk has no hard links, as on a USB stick or Google Drive
        if os.path.lexists(path):
            return False
        os.rename(draft, path)
    return True
