"""Calibrations on disk: one JSON file for each model of GPU."""

import json
import math
import re
from dataclasses import asdict
from pathlib import Path

import platformdirs

from ..errors import InputError
from ..files import IS_CHECKOUT, write_atomically
from .rates import Calibration, Rates
from .specs import GpuSpec

FORMAT = 1
PACKAGED = Path(__file__).parent / "calibrated"


def user_folder() -> Path:
    return platformdirs.user_data_path("matmul-lab") / "calibrations"


def _checkout_folder() -> Path:
    """For those that are measured in a checkout, and travel with it, beside the course's own."""
    return PACKAGED / "own"


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", name.lower())


def _positive(name: str, value: float) -> float:
    if not 0 < value < math.inf:
        raise ValueError(f"{name} is {value}")
    return value


def read(path: Path) -> Calibration:
    """The calibration in a file."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] == FORMAT:
            rates = {name: _positive(name, value) for name, value in dict(stored["rates"]).items()}
            spec = GpuSpec(**stored["spec"])
            return Calibration(str(stored["gpu"]), str(stored["date"]), spec, Rates(**rates))
    except OSError as error:
        raise InputError(f"Cannot read the calibration {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged ({error!r}). Delete it, or run `matmul-lab calibrate` again."
        ) from None
    raise InputError(f"{path} has format {stored['format']}, which needs a newer Matmul Lab.")


def available() -> list[Calibration]:
    """Every calibration: the user's own before the course's."""
    return [
        read(path)
        for folder in (user_folder(), _checkout_folder(), PACKAGED)
        for path in sorted(folder.glob("*.json"), key=lambda path: path.stem)
    ]


def is_part_of(name: str, full_name: str) -> bool:
    """Whether it is some whole words of the full name: "rtx4090" may be, and "H10" is not."""
    words = _words(full_name)
    runs = (words[start:end] for end in range(len(words) + 1) for start in range(end))
    return "".join(_words(name)) in map("".join, runs)


def is_name_of(name: str, full_name: str) -> bool:
    """Whether it is a GPU's full name or its model. "NVIDIA" alone names no model."""
    is_model = bool(re.search(r"\d", name)) and is_part_of(name, full_name)
    return is_model or _words(name) == _words(full_name)


def find(name: str) -> Calibration:
    """The calibration of a GPU, by its model, such as "H100", or by its full name."""
    known, wanted = available(), str(name)
    matches = [found for found in known if _words(found.gpu) == _words(wanted)]
    matches += [found for found in known if is_name_of(wanted, found.gpu)]
    if matches:
        return matches[0]
    names = ", ".join(dict.fromkeys(found.gpu for found in known)) or "none"
    raise InputError(
        f"There is no calibration for a GPU named {name!r}. The calibrated GPUs are: {names}. "
        "To add one, run `matmul-lab calibrate` on a machine that has it. If that is another "
        f"machine, copy the file that it writes into {user_folder()} on this one."
    )


def save(calibration: Calibration) -> Path:
    """Store a calibration, in place of the user's last one of this GPU, never of the course's."""
    folder = _checkout_folder() if IS_CHECKOUT else user_folder()
    path = folder / f"{'-'.join(_words(calibration.gpu))}.json"
    text = json.dumps({"format": FORMAT, **asdict(calibration)}, indent=1) + "\n"
    try:
        write_atomically(path, text.encode(), overwrite=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}, which is unchanged: {error.strerror}.") from None
    return path
