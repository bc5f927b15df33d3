"""What NumPy, Python and the course's own launchers ask of device arrays."""

import operator
from types import SimpleNamespace

import numpy as np
import pytest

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


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a.T], ids=["plain", "transposed"])
def test_numpy_gives_the_right_answer_or_refuses(simulator, view):
    """Each function that NumPy lets an array take over, as it is called on one array or on two."""
    host, answered = np.float32([[1, 2], [2, 0]]), set()
    device, twin = view(lab.to_device(host)), lab.to_device(host)
    kinds = type(np.sum), np.ufunc
    functions = {f for f in (*vars(np).values(), *vars(np.linalg).values()) if type(f) in kinds}
    assert {np.array_equal, np.array_equiv, np.equal, np.linalg.norm} < functions
    for function in functions - {np.save, np.savetxt, np.savez, np.savez_compressed}:
        for args in ([device], [device, host.copy()], [host.copy(), device], [device, twin]):
            try:
                got = function(*args)
            except Exception:
                continue
            try:
                right = function(*(host.copy() for _ in args))
            except (
                TypeError,
                ValueError,
            ):  # it took the second for a dtype or a flag
                continue
            np.testing.assert_equal(got, right, function.__name__)
            answered.add(function)
    assert {np.shape, np.ndim, np.size, np.result_type} <= answered


@pytest.mark.parametrize("name", ["eq", "ne", "lt", "ge", "add", "sub", "mul", "truediv", "matmul"])
def test_an_operator_says_to_copy_the_array_to_the_host(simulator, name):
    device = lab.zeros((2, 2))
    for other in (0, np.float32(0), np.zeros((2, 2)), [[0, 0], [0, 0]], device.T):
        for pair in ((device, other), (other, device)):
            with pytest.raises(lab.LaunchError, match=r"\.get\(\)"):
                getattr(operator, name)(*pair)


def test_a_flag_on_the_device_is_neither_true_nor_false(simulator):
    flag = lab.zeros(1, np.int32)
    for ask in (bool, int, float, any, lambda a: 0 in a, lambda a: np.array_equal(a, [0])):
        with pytest.raises(lab.LaunchError, match=r"\.get\(\)"):
            ask(flag)
    assert operator.ne(flag, None) and {flag: 1}[flag]


@pytest.mark.parametrize("method", ["sum", "astype", "reshape", "copy", "tolist"])
def test_a_method_of_numpys_says_to_copy_the_array_to_the_host(simulator, method):
    assert not hasattr(lab.zeros(1), method)
    with pytest.raises(lab.LaunchError, match=rf"no `.{method}`. `.get\(\)`"):
        getattr(lab.zeros(1), method)()
