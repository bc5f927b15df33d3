"""Pointers to packed numbers, null pointers, and Numba's records."""

import numpy as np
import pytest
from numba import cuda

import matmul_lab as lab
from support import kernel, traced

SUM_OF_BYTES = "__global__ void f(const {}* W, int* y) {{ *y = __dp4a(*(int*)W, 0x01010101, 0); }}"
BIASED = "__global__ void f(float* y, const float* bias, int n) { *y = n ? *bias : !bias; }"


@pytest.mark.parametrize("vector", ["int2", "int4", "uint4", "char4"])
def test_a_vector_of_integers_takes_packed_numbers(vector):
    y = np.zeros(1, np.int32)
    kernel(SUM_OF_BYTES.format(vector))[1, 1](np.ones(16, np.int8), y)
    assert y[0] == 4


@pytest.mark.parametrize(("type_", "wanted"), [("int", "int32"), ("float4", "float32")])
def test_the_cure_for_narrow_numbers_can_keep_them_packed(type_, wanted):
    launch, y = kernel(SUM_OF_BYTES.format(type_))[1, 1], np.zeros(1, np.int32)
    with pytest.raises(lab.LaunchError, match=rf"`{type_}\* W`.*`.view\(np.{wanted}\)` if"):
        launch(np.ones(16, np.int8), y)
    launch(np.ones(16, np.int8).view(wanted), y)
    assert y[0] == 4


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_int4_still_refuses_numbers_that_are_wide_by_mistake(dtype):
    with pytest.raises(lab.LaunchError, match=r"`int4\* W`.*astype\(np.int32\)`\.$"):
        kernel(SUM_OF_BYTES.format("int4"))[1, 1](np.ones(4, dtype), lab.zeros(1, np.int32))


@pytest.mark.parametrize("overload", ["", "__global__ void f(float* y, float x, int n) {}"])
@pytest.mark.parametrize("place", ["simulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_none_is_a_null_pointer(monkeypatch, place, overload):
    monkeypatch.setenv("MATMUL_LAB_DEVICE", place)
    launch, y = kernel(BIASED + overload)[1, 1], np.zeros(1, np.float32)
    launch(y, None, 0)
    assert y[0] == 1
    (fault,) = traced(launch, y, None, 1).faults
    assert "null" in fault.message


@pytest.mark.parametrize("place", ["simulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_a_numba_kernel_takes_an_array_of_records(monkeypatch, place):
    @cuda.jit
    def move(points):
        point = points[cuda.threadIdx.x]
        point.x += point.step * point.speed[1]

    monkeypatch.setenv("MATMUL_LAB_DEVICE", place)
    fields, move = [("step", "i1"), ("x", "f4"), ("speed", "f8", (2,))], lab.from_numba(move)
    points = np.array([(2, 1, (0, 3)), (3, 2, (0, 5))], fields)
    with pytest.raises(lab.CompileError, match="align=True"):
        move[1, 2](points)
    points = points.astype(np.dtype(fields, align=True))
    on_device = lab.to_device(points)
    move[1, 2](points)
    move[1, 2](on_device)
    assert points["x"].tolist() == on_device.get()["x"].tolist() == [7, 17]
    assert "points[2]" in traced(move[1, 3], points).faults[0].message


@pytest.mark.parametrize("dtype", ["complex64", "U3", object, [("name", "S3")]])
def test_numba_names_the_type_that_it_cannot_take(dtype):
    array = np.zeros(2, dtype)
    with pytest.raises(lab.LaunchError) as caught:
        lab.from_numba(cuda.jit(lambda a: None))[1, 1](array)
    assert f"an array of {array.dtype}" in str(caught.value)
