"""A module's variables, and structs as arguments. These run on either device."""

import ml_dtypes
import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.launch.kernel import module_of
from support import kernel, traced

COUNTER = """__device__ int total = 5;
__global__ void add(int by) { total += by; }
__global__ void read(int* out) { *out = total; }"""
BLUR = """__constant__ float mask[2][3];
__global__ void blur(float* out) { out[threadIdx.x] = mask[threadIdx.x / 3][threadIdx.x % 3]; }"""


def read(kernels):
    out = np.zeros(1, np.int32)
    kernels["read"][1, 1](out)
    return out[0]


def test_the_kernels_of_one_compilation_share_its_variables():
    kernels, others = lab.compile(COUNTER), lab.compile(COUNTER)
    kernels["add"][1, 1](2)
    assert (read(kernels), read(others), kernels["read"].variable("total").get()) == (7, 5, 7)
    kernels["add"].variable("total").set(40)
    assert read(kernels) == 40


def test_a_variable_follows_its_kernels_into_a_trace_and_back():
    kernels = lab.compile(COUNTER)
    kernels["add"][1, 1](1)
    traced(kernels["add"][1, 1], 10)
    kernels["add"][1, 1](100)
    assert read(kernels) == 116


def test_a_constant_must_be_set_before_it_is_read():
    blur, out = kernel(BLUR), np.zeros(6, np.float32)
    (fault,) = traced(blur[1, 6], out).faults
    assert fault.kind == "uninitialized-read" and 'blur.variable("mask").set' in fault.message
    blur.variable("mask").set([[1, 2, 3], [4, 5, 6]])
    assert not traced(blur[1, 6], out).faults and out.tolist() == [1, 2, 3, 4, 5, 6]
    blur.variable("mask").set(np.array([9.0, 8.0]))
    blur[1, 6](out)
    assert out.tolist() == blur.variable("mask").get().ravel().tolist() == [9, 8, 3, 4, 5, 6]


def test_a_constant_with_an_initializer_of_zeros_is_set():
    assert not traced(kernel(BLUR.replace("[3];", "[3] = {};"))[1, 6], lab.empty(6)).faults


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("mask", np.ones(7), "has the shape"),
        ("mask", np.ones((3, 2)), "has the shape"),
        ("mask", "six", "needs numbers"),
        ("mask", [1e60], "does not fit"),
        ("n", 1.5, "does not fit"),
        ("n", 2**31, "does not fit"),
        ("maks", 1, "It has .*mask"),
        ("p", 0, "holds an address"),
    ],
)
def test_what_a_variable_refuses(name, value, message):
    blur = kernel("__device__ int n; __device__ int* p = &n;" + BLUR)
    with pytest.raises((lab.LaunchError, lab.InputError), match=message):
        blur.variable(name).set(value)


def test_a_variable_of_structs():
    f = kernel("""struct Light { char id; float2 at; }; __constant__ Light lights[2];
        __global__ void f(float* out) { *out = lights[1].at.y + lights[0].id; }""")
    f.variable("lights").set([(1, (0, 0)), {"id": 2, "at": (3, 4.5)}])
    f[1, 1](out := np.zeros(1, np.float32))
    assert out[0] == 5.5 and f.variable("lights").get()["id"].tolist() == [1, 2]


def test_pointers_outlive_the_launch_that_stored_them(simulator):
    kernels = lab.compile("""__device__ int table[4] = {1, 2, 3, 4};
        __device__ int* third = table + 2;
        __device__ int* kept;
        __global__ void keep(int* a) { kept = a + 1; }
        __global__ void use() { kept[threadIdx.x] = *third; }""")
    kernels["keep"][1, 1](a := lab.zeros(3, "i4"))
    kernels["use"][1, 2]()
    assert a.get().tolist() == [0, 3, 3]
    assert traced(kernels["use"][1, 3]).faults[0].kind == "out-of-bounds"


MATRIX = kernel("""struct Shape { short rows; long long columns; };
    struct Matrix { char tag; Shape shape; float scale[2]; float* elements; };
    __global__ void f(const Matrix a, Matrix b) { int i = threadIdx.x;
        if (i < a.shape.rows * a.shape.columns)
            b.elements[i] = a.elements[i] * a.scale[i % 2] + b.tag; }""")


@pytest.mark.parametrize("place", [np.array, lab.to_device])
def test_a_struct_is_a_dict_or_a_tuple(place):
    a, b = place(np.arange(6, dtype="f4")), place(np.zeros(6, "f4"))
    first = {"elements": a, "scale": [1, 10], "shape": {"rows": 2, "columns": 2}, "tag": 0}
    MATRIX[1, 8](first, (5, (0, 0), np.zeros(2), b))
    assert lab.to_device(b).get().tolist() == [5, 15, 7, 35, 0, 0]


def test_a_fault_names_the_field():
    a = (0, (2, 4), (1, 1), np.ones(6, "f4"))
    (fault,) = traced(MATRIX[1, 8], a, (0, (0, 0), (0, 0), lab.empty(8))).faults
    assert "reads a.elements[6]" in fault.message


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ((0, (1, 1), (1, 1)), r"\(tag, shape, scale, elements\), and was given 3 values"),
        ({"tag": 0, "shape": (1, 1), "scale": (1, 1), "data": None}, "lacks 'elements'.*'data'"),
        (np.ones(4), "is a struct"),
        ((0, (1, 1), (1, 1, 1), None), "`a.scale` needs a list"),
        ((0, (2**15, 1), (1, 1), None), "does not fit in .*a.shape.rows"),
        ((0, (1, 1), (1, 1), np.ones(4)), "a.elements` needs an array of float32"),
    ],
)
def test_a_struct_that_does_not_fit(value, message):
    with pytest.raises(lab.LaunchError, match=message):
        MATRIX[1, 1](value, value)


def test_narrow_floats_by_value_and_in_arrays():
    f = kernel("""#include <cuda_bf16.h>
        #include <cuda_fp16.h>
        __global__ void f(__nv_bfloat16* a, __nv_bfloat16 b, half c, dim3 d) {
            a[0] = (float)a[0] * (float)b + (float)c + d.z; }""")
    f[1, 1](a := lab.to_device(np.array([3], ml_dtypes.bfloat16)), 2.5, 0.5, (0, 0, 4))
    assert a.get().dtype == ml_dtypes.bfloat16 and a.get()[0] == 12


def test_a_store_through_a_const_pointer_comes_back():
    f = kernel("__global__ void f(const float* a) { ((float*)a)[threadIdx.x] = 1; }")
    f[1, 4](a := np.zeros(4, np.float32))
    assert a.all()


def test_what_a_gpu_has_written_is_not_called_unwritten_in_a_trace():
    f = kernel("__global__ void f(const short* a, short* b) { b[threadIdx.x] = a[threadIdx.x]; }")
    middle, out = lab.empty(8, "i2"), lab.empty(8, "i2")
    f[1, 4](np.array([1, 0x7FF5, 0x7FF5, 4], "i2"), middle)
    assert not traced(f[1, 4], middle, out).faults
    assert traced(f[1, 8], middle, out).faults[0].thread == (4, 0, 0)


@pytest.mark.parametrize("args", [(3, 3), (2.5,), ("3",), (None,), (3, "nope"), ((2, -1),)])
def test_a_bad_shape_or_type_for_an_array(args):
    with pytest.raises(lab.LaunchError):
        lab.zeros(*args)


def test_a_structs_own_constants_are_no_variables():
    kernels = lab.compile("""
        template <int N> struct Tile {
            static constexpr int SIDE = N;
            __device__ static int twice() { return 2 * SIDE; }
        };
        __global__ void k(int* out) { *out = Tile<4>::twice(); }""")
    assert not module_of(kernels["k"]).variables
