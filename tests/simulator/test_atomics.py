"""Atomics at which many threads queue. `test_hardware.py` has the values of single ones."""

import numpy as np
import pytest

from support import kernel, traced

THREADS = 4096


def in_turn(start, places, values, update):
    memory, found = start.copy(), []
    for place, value in zip(places, values, strict=True):
        found.append(memory[place])
        memory[place] = update(memory[place], value)
    return memory, np.array(found)


def flushed_sum(a, b):
    def flush(x):
        return x * 0 if abs(x) < np.finfo("f4").tiny else x

    return flush(flush(a) + flush(b))


@pytest.mark.parametrize("queues", [1, 7, 1000])
@pytest.mark.parametrize(
    ("c_type", "dtype", "call", "update", "scale"),
    [
        ("int", "i4", "atomicAdd", np.add, 1e8),
        ("int", "i4", "atomicMax", max, 1e3),
        ("int", "i4", "atomicExch", lambda old, new: new, 1e3),
        ("half", "f2", "atomicAdd", np.add, 1),
        ("float", "f4", "atomicAdd", np.add, 1),
        ("float", "f4", "atomicAdd", flushed_sum, 3e-38),
    ],
)
@np.errstate(over="ignore")
def test_threads_take_their_turns_in_order(c_type, dtype, call, update, scale, queues):
    f = kernel(f"""#include <cuda_fp16.h>
        typedef {c_type} T;
        __global__ void f(T* memory, const int* places, const T* values, T* found) {{
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            found[i] = {call}(&memory[places[i]], values[i]); }}""")
    rng = np.random.default_rng(queues)
    places = rng.integers(0, queues, THREADS, np.int32)
    memory, values = ((scale * rng.standard_normal(n)).astype(dtype) for n in (queues, THREADS))
    expected, found = in_turn(memory, places, values, update), np.zeros_like(values)
    assert not traced(f[THREADS // 256, 256], memory, places, values, found).faults
    assert np.array_equal(memory, expected[0]) and np.array_equal(found, expected[1])
