"""Makes `pytest --nbval` strict from any folder, and skips GPU tests where there is no GPU."""

from pathlib import Path

import pytest

from matmul_lab.launch import devices

collect_ignore = ["notebooks/assignments"]  # these run under nbgrader, in their own tests


def pytest_configure(config):
    config.option.nbval_sanitize_with = str(Path(__file__).parent / "tests" / "sanitize.cfg")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not devices.gpu():
        pytest.skip("needs a GPU")


@pytest.fixture
def simulator(monkeypatch):
    """For a test of what happens with no GPU."""
    monkeypatch.setenv(devices.SETTING, "simulator")
