"""Makes `pytest --nbval` strict from any folder, and skips GPU tests where there is no GPU."""

import gc
import os
from pathlib import Path

import pytest

from matmul_lab.compiler import cache
from matmul_lab.launch import devices

ROOT = Path(__file__).parent
# The first run under nbgrader, in their own tests. The second run only when they are named.
collect_ignore = ["notebooks/assignments", "tests/integration"]
LONGEST = ("test_classroom.py", ".ipynb")  # endings of the files that should start first


def pytest_configure(config):
    gc.set_threshold(50_000, 20, 50)  # the loaded kernels pile up, and are slow to sweep
    config.option.nbval_sanitize_with = str(ROOT / "tests" / "sanitize.cfg")
    config.option.loadscopereorder = False  # xdist would start with the files that have most tests
    # Not the user's own cache of compiled code, and one that `--cache-clear` empties.
    os.environ.setdefault(cache.SETTING, str(ROOT / ".pytest_cache" / "d" / "compiled"))


def pytest_collection_modifyitems(config, items):
    """Leave out slow tests, and start the long files first so that none is left to run alone."""
    if not config.option.markexpr and config.args_source != pytest.Config.ArgsSource.ARGS:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
    if hasattr(config, "workerinput"):
        items.sort(key=lambda item: [not item.path.name.endswith(end) for end in LONGEST])


def pytest_sessionfinish():
    gc.freeze()  # pytest's last sweeps of all that the tests have loaded would take seconds


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not devices.gpu():
        pytest.skip("needs a GPU")


@pytest.fixture
def simulator(monkeypatch):
    """For a test of what happens with no GPU."""
    monkeypatch.setenv(devices.SETTING, "simulator")
