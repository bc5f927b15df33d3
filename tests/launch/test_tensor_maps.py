import ctypes
from types import SimpleNamespace

import numpy as np
import pytest

import matmul_lab as lab
import stand_in
from matmul_lab.checking.problems import PROBLEMS
from matmul_lab.devices import driver as nvidia
from matmul_lab.launch.arrays import address, as_buffer
from matmul_lab.timing.contenders import key_of
from support import kernel, misaligned

TAKE = kernel("""struct alignas(64) TensorMap { unsigned long long opaque[16]; };
    __global__ void take(const __grid_constant__ TensorMap m, int n) {}""")


@pytest.mark.parametrize(
    ("shape", "box", "swizzle", "message"),
    [
        ((4, 12), (4, 8), False, "takes 24 bytes.*multiple of 8 elements"),
        ((0, 8), (4, 8), False, "not empty"),
        ((8,), (4, 8), False, "for each axis"),
        ((1, 1, 1, 1, 1, 8), (4, 8), False, "1 to 5 axes"),
        ((4, 8), (257, 8), False, "from 1 to 256"),
        ((4, 8), (4, 0), False, "from 1 to 256"),
        ((4, 8), (4, 4), False, "takes 8 bytes"),
        ((4, 8), (4, 72), True, "at most 128"),
        ((4, 8), (4.0, 8), False, "two whole numbers"),
        ((4, 8), (4, 40), 64, "at most 64"),
        ((4, 8), (4, 8), 16, "swizzle is 32, 64 or 128"),
    ],
)
def test_what_tma_refuses(shape, box, swizzle, message):
    with pytest.raises(lab.LaunchError, match=message):
        lab.tensor_map(lab.zeros(shape, "f2"), box, swizzle)


MOVE = """struct alignas(64) TensorMap { unsigned long long opaque[16]; };
__global__ void move(const __grid_constant__ TensorMap to) {
    __shared__ __align__(128) float tile[32];
    for (int i = 0; i < 32; ++i) tile[i] = i + 1;
    asm volatile("fence.proxy.async;");
    asm volatile("cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group"
                 " [%0, {0, 0}], [%1];" :: "l"(&to), "r"((unsigned)__cvta_generic_to_shared(tile)));
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;");
}"""


@pytest.mark.parametrize(
    ("view", "part"),
    [
        ({"shape": (3, 6), "offset": 20}, np.s_[1:4, 4:10]),
        ({"shape": (3, 8), "strides": (32, 1)}, np.s_[::2, :8]),
    ],
)
def test_a_map_of_a_view_reaches_only_that_view(view, part, simulator):
    expected = np.ones((6, 16), "f4")
    matrix = lab.to_device(expected)
    kernel(MOVE)[1, 1](lab.tensor_map(matrix, (4, 8), **view))
    expected[part] += np.arange(1, 33).reshape(4, 8)[:3, : view["shape"][1]]
    assert (matrix.get() == expected).all()


@pytest.mark.parametrize(
    ("view", "message"),
    [
        ({"offset": 4}, "covers elements 4 to 99"),
        ({"shape": (2, 8), "offset": -4}, "covers elements -4"),
        ({"shape": (2, 8), "strides": (10, 1)}, "takes 40 bytes"),
        ({"strides": (1, 16)}, "1 for the last"),
        ({"shape": (2, 8), "offset": 1}, "starts 4 bytes past"),
        ({"shape": 8}, "tuple of whole numbers"),
    ],
)
def test_a_view_must_suit_tma_and_lie_inside_its_array(view, message):
    with pytest.raises(lab.LaunchError, match=message):
        lab.tensor_map(lab.zeros((6, 16)), (4, 8), **view)


def test_the_matrix_must_be_aligned_and_on_the_device():
    with pytest.raises(lab.LaunchError, match="lab.to_device"):
        lab.tensor_map(np.zeros((4, 8), "f2"), (4, 8))
    view = misaligned(np.zeros((4, 8), "f2"))
    with pytest.raises(lab.LaunchError, match="starts 2 bytes past"):
        lab.tensor_map(view, (4, 8))


def test_a_tensor_map_is_for_its_own_parameter_alone():
    matrix = lab.zeros((4, 8), "f2")
    tiles = lab.tensor_map(matrix, (4, 72))
    with pytest.raises(lab.LaunchError, match="needs a tensor map, not DeviceArray"):
        TAKE[1, 1](matrix, 1)
    with pytest.raises(lab.LaunchError, match="whole number, not TensorMap"):
        TAKE[1, 1](tiles, tiles)
    with pytest.raises(lab.LaunchError, match="is a struct"):
        kernel("struct Big { char c[128]; }; __global__ void f(Big b) {}")[1, 1](tiles)
    with lab.trace() as t:
        TAKE[1, 1](tiles, 1)
    assert t.counts.launches == 1


def test_a_recording_is_keyed_by_the_box_and_the_swizzle():
    def key(*options):
        def launcher(A, B, C):
            TAKE[1, 1](lab.tensor_map(A, *options), 1)

        return key_of(launcher, PROBLEMS["matmul"], (64, 64, 64), np.dtype("f2"))

    keys = [key((8, 64)), key([8, np.int64(64)], 0), key((8, 64), True), key((16, 64))]
    assert all(keys) and keys[0] == keys[1] and len(set(keys)) == 3


def test_the_driver_encodes_each_map_once(monkeypatch):
    from cuda.bindings import driver

    calls, number = [], ctypes.c_int
    wide, narrow = ctypes.POINTER(ctypes.c_uint64), ctypes.POINTER(ctypes.c_uint32)
    head = (ctypes.c_void_p, number, number, ctypes.c_void_p)

    @ctypes.CFUNCTYPE(number, *head, wide, wide, narrow, narrow, *[number] * 4)
    def encode(out, kind, rank, start, sizes, strides, box, steps, *options):
        ctypes.memset(out, 7, 128)
        calls.append((out % 64, kind, rank, start, sizes[:2], strides[0], box[:2], steps[:2]))
        calls.append(options)
        return 0

    monkeypatch.setattr(nvidia, "_driver", lambda: SimpleNamespace(cuTensorMapEncodeTiled=encode))
    launched = stand_in.install(monkeypatch, "H100", 90)
    matrix = lab.zeros((100, 72), "f2")
    for each in (matrix, as_buffer(matrix).array):
        TAKE[1, 1](lab.tensor_map(each, (32, 64), swizzle=True), 1)
    half = driver.CUtensorMapDataType.CU_TENSOR_MAP_DATA_TYPE_FLOAT16
    assert calls == [
        (0, half, 2, address(matrix), [72, 100], 144, [64, 32], [1, 1]),
        (
            driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
            driver.CUtensorMapSwizzle.CU_TENSOR_MAP_SWIZZLE_128B,
            driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        ),
    ]
    assert [(args[0].size, args[0].tobytes()) for args in launched] == [(1, b"\7" * 128)] * 2
