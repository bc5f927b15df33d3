"""What the course's own launchers ask of arrays."""

from types import SimpleNamespace

import numpy as np

import matmul_lab as lab
from matmul_lab.devices.dry_run import NO_MEMORY
from matmul_lab.launch.arrays import address, as_buffer, scratch
from matmul_lab.runtime.memory import Fill

SHAPE_ONLY = lab.DeviceArray(NO_MEMORY.allocate((3, 3), np.dtype("f4"), Fill.ANYTHING))


def test_the_address_that_a_kernel_would_see(simulator):
    whole = lab.zeros(8)
    assert address(whole) % 256 == 0
    assert address(lab.DeviceArray(as_buffer(whole).rows(1, 8))) == address(whole) + 4
    assert address(np.zeros(8, "f4")[1:]) == address(SHAPE_ONLY) == 0
    assert address(SimpleNamespace(data=SimpleNamespace(ptr=520))) == 520
    assert address(SimpleNamespace(__cuda_array_interface__={"data": (1028, False)})) == 1028


def test_a_workspace_is_poisoned_in_the_simulator_and_takes_no_memory_in_a_dry_run(simulator):
    assert np.isnan(scratch((2, 3), "f2", lab.zeros(1)).get()).all()
    huge = scratch((1 << 20, 1 << 20), "f2", SHAPE_ONLY)
    assert as_buffer(huge).owner is NO_MEMORY and huge.dtype == np.float16
