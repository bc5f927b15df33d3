"""Unions, bit fields and arrays of structs, as arguments and as variables. On either device."""

from collections import namedtuple

import numpy as np
import pytest

import matmul_lab as lab

KERNELS = lab.compile("""
struct Tagged { int tag; union { int whole; float real; }; };
struct Flags { unsigned low : 3; int : 2; int delta : 5; bool on : 1; long long far : 40; };
struct Body { float mass; double speed; char id; Body* next; };
struct Point { float x, y; };
__constant__ Flags flags;
__constant__ float4 corners[3];
__device__ const int fixed = 2;
__global__ void tagged(Tagged s, double* out) { *out = s.tag ? s.real : s.whole; }
__global__ void unpack(Flags given, long long* out) {
    Flags f = threadIdx.x ? flags : given;
    out += 4 * threadIdx.x;
    out[0] = f.low, out[1] = f.delta, out[2] = f.on, out[3] = f.far;
}
__global__ void push(Body* bodies) { bodies[threadIdx.x].speed += bodies[threadIdx.x].mass; }
__global__ void swap(Point* points) { *points = {points->y, points->x}; }
__global__ void corner(float4 by, double* out) { *out = by.w * corners[1].y + fixed; }
__global__ void pairs(float2* z) { z->x = z->y; }
__global__ void wide(__int128 n, double* out) { *out = (long long)(n >> 64); }""")
BODY = [("mass", "f4"), ("speed", "f8"), ("id", "i1"), ("next", "u8")]


def result(name, value):
    KERNELS[name][1, 1](value, out := np.zeros(1))
    return out[0]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"tag": 1, "real": 2.5}, 2.5),
        ({"tag": 0, "whole": -7}, -7),
        ((0, 9), 9),
        (namedtuple("Reversed", "whole tag")(4, 0), 4),
    ],
)
def test_a_union_takes_one_member(value, expected):
    assert result("tagged", value) == expected


def test_bit_fields():
    given, stored, out = (5, -16, True, -(2**39)), (2, 15, False, 2**38), np.zeros((2, 4), "i8")
    KERNELS["unpack"].variable("flags").set(stored)
    KERNELS["unpack"][1, 2](given, out)
    assert out.tolist() == [list(given), list(stored)]
    with pytest.raises(lab.InputError, match="has bit fields"):
        KERNELS["unpack"].variable("flags").get()


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("tagged", {"tag": 0, "whole": 1, "real": 1.0}, "Give only one"),
        ("tagged", {"tag": 0}, "lacks 'whole'[.]"),
        ("unpack", (8, 0, 0, 0), "8 does not fit in `given.low`, which has 3 bits"),
        ("unpack", (0, 16, 0, 0), "16 does not fit in `given.delta`"),
        ("wide", 1, "__int128"),
    ],
)
def test_what_a_struct_refuses(name, value, message):
    with pytest.raises(lab.LaunchError, match=message):
        result(name, value)


@pytest.mark.parametrize("place", [np.array, lab.to_device])
def test_a_structured_array_is_an_array_of_structs(place):
    bodies = place(np.array([(1, 10, 7, 0), (2, 20, 8, 0)], np.dtype(BODY, align=True)))
    KERNELS["push"][1, 2](bodies)
    assert lab.to_device(bodies).get().tolist() == [(1, 11, 7, 0), (2, 22, 8, 0)]


def test_the_gaps_in_a_record_are_copied_too():
    raw = np.arange(64, dtype="u1")
    copy = lab.to_device(raw.view(np.dtype(BODY, align=True))).get()
    assert copy.view("u1").tolist() == raw.tolist()


@pytest.mark.parametrize(
    ("name", "dtype", "message"),
    [
        ("push", BODY, r"'offsets': \[0, 8, 16\], 'itemsize': 32"),
        ("swap", [("x", "i4"), ("y", "f4")], "does not match"),
        ("swap", "f8", "does not match"),
        ("pairs", "c8", r"\.view\(np.float32\)"),
    ],
)
def test_an_array_with_another_layout_is_refused(name, dtype, message):
    with pytest.raises(lab.LaunchError, match=message):
        KERNELS[name][1, 1](np.zeros(2, dtype))


def test_plain_numbers_may_stand_for_structs():
    KERNELS["swap"][1, 1](point := np.array([1, 2], "f4"))
    assert point.tolist() == [2, 1]


def test_vectors_from_the_rows_of_an_array():
    KERNELS["corner"].variable("corners").set(np.arange(8.0).reshape(2, 4))
    assert result("corner", np.array([0, 0, 0, 10.0])) == 52


def test_a_const_variable_cannot_be_set():
    with pytest.raises(lab.InputError, match="declared const"):
        KERNELS["corner"].variable("fixed").set(3)
