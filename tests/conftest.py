import pytest

import matmul_lab as lab
from matmul_lab import emulation


@pytest.fixture(autouse=True)
def no_lasting_emulation(request, monkeypatch):
    """`lab.emulate()` would outlast a test that runs a lesson's first cell in this process."""
    if request.path.parent.name != "emulation":
        monkeypatch.setattr(lab, "emulate", lambda: None)
    yield
    assert not emulation.is_on()
