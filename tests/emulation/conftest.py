"""`lab.emulate()` lasts as long as its process, so these fixtures put back what it changes."""

import contextlib
import os
import sys

import pytest

import matmul_lab as lab
from matmul_lab import emulation
from matmul_lab.emulation import imports, stand_ins
from matmul_lab.launch import routing


@contextlib.contextmanager
def restored(*owners):
    before = [dict(vars(owner)) for owner in owners]
    yield
    for owner, names in zip(owners, before, strict=True):
        for name, value in list(vars(owner).items()):
            if name not in names and not isinstance(value, type(sys)):
                delattr(owner, name)
            elif names.get(name, value) is not value:
                setattr(owner, name, names[name])


@pytest.fixture
def emulated(simulator, monkeypatch):
    from numba import cuda
    from numba.cuda import dispatcher, vectorizers
    from numba.cuda.cudadrv import devices

    monkeypatch.setenv("PATH", os.environ["PATH"])
    monkeypatch.setattr(routing, "listeners", set())
    monkeypatch.setattr(routing, "in_place_of_run", {})
    monkeypatch.setattr(imports._FINDER, "hooks", {})
    owners = [emulation, cuda, dispatcher, dispatcher.CUDADispatcher, devices._runtime]
    owners += [vectorizers.CUDAUFuncMechanism, vectorizers.CUDAGeneralizedUFunc]
    if torch := sys.modules.get("torch"):
        owners += [torch.Tensor, torch.cpu, torch.cuda, torch.cuda.device, torch.cuda.nvtx]
        owners += [torch.autograd.function.BackwardCFunction]
    if triton := sys.modules.get("triton"):
        owners += [triton.testing, triton.runtime.driver, lab.DeviceArray]

    def take_stand_ins():
        names = [name for name in sys.modules if name.startswith(("cupy.", "cupyx", "nvcc"))]
        return {name: sys.modules.pop(name) for name in ("cupy", *names) if name in sys.modules}

    real = take_stand_ins()
    stand_ins.say_once.cache_clear()
    with restored(*owners):
        lab.emulate()
        yield
    if torch:
        torch.overrides._pop_mode()
    take_stand_ins()
    sys.modules.update(real)
