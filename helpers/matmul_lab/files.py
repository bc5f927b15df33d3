"""Where the course's own files are, in a checkout and in an installed wheel."""

from pathlib import Path

PACKAGE = Path(__file__).parent
IS_CHECKOUT = not (PACKAGE / "kernels").is_dir()
_ROOT = PACKAGE.parents[1] if IS_CHECKOUT else PACKAGE
KERNELS = _ROOT / "kernels"
NOTEBOOKS = _ROOT / "notebooks"
