"""The real `Gpu` over a stand-in for CuPy, which lists launches instead of running them."""

import functools
import sys
from types import SimpleNamespace as Bag

import numpy as np

from matmul_lab.devices import gpu
from matmul_lab.launch import devices

current = Bag(id=0, count=1)  # which GPU is current, and of how many


class Array:
    def __init__(self, host, order="C", is_view=False):
        if np.asarray(host).dtype.char not in "?bhilqBHILQefdFD":  # as in CuPy 13
            raise ValueError(f"Unsupported dtype {np.asarray(host).dtype}")
        self._host = host if is_view else np.array(host, order=order)
        self.shape, self.dtype, self.flags = self._host.shape, self._host.dtype, self._host.flags
        self.nbytes, self.size = self._host.nbytes, self._host.size
        self.data = Bag(ptr=self._host.ctypes.data, device_id=current.id)
        self.__cuda_array_interface__ = self._host.__array_interface__
        self.get, self.reshape = self._host.copy, self._host.reshape

    def __getitem__(self, rows):
        return Array(self._host[rows], is_view=True)

    def set(self, host):
        np.copyto(self._host, host, casting="no")


def empty(shape, dtype):
    return Array(np.zeros(shape, dtype))


def plug_in(monkeypatch, name, arch, shared_bytes=64 << 10):
    """Add such a GPU, yet to be chosen. Returns the list of its launches' arguments."""
    launched = []

    def function(grid, block, args, shared_bytes):
        launched.append(args)

    function.ptr = 0
    properties = {"name": name.encode(), "major": arch // 10, "minor": arch % 10}
    properties |= {"multiProcessorCount": 1, "maxThreadsPerMultiProcessor": 1024}
    properties |= {"maxBlocksPerMultiProcessor": 16, "regsPerMultiprocessor": 65536}
    properties["sharedMemPerMultiprocessor"] = shared_bytes + 1024 * (arch >= 80)
    properties["l2CacheSize"] = 4 << 20
    module = Bag(load=lambda image: None, get_function=lambda entry: function)
    cuda = Bag(
        Device=lambda: Bag(id=current.id),
        runtime=Bag(
            getDeviceProperties=lambda _: properties,
            memGetInfo=lambda: (1 << 30, 1 << 30),
            getDevice=lambda: current.id,
            getDeviceCount=lambda: current.count,
        ),
        get_current_stream=lambda: Bag(ptr=0),
        function=Bag(Module=lambda: module, CNumpyArray=lambda array: array),
        driver=Bag(
            ctxGetCurrent=lambda: 1,
            funcSetAttribute=lambda *_: None,
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES=8,
            funcGetAttribute=lambda attribute, _: attribute,
            CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES=0,
            CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK=512,
        ),
    )
    monkeypatch.setitem(
        sys.modules, "cupy", Bag(cuda=cuda, ndarray=Array, asarray=Array, empty=empty)
    )
    monkeypatch.setattr(gpu, "device_attribute", lambda number, device: 0)
    monkeypatch.setattr(devices, "driver_version", lambda: 12080)
    monkeypatch.setattr(devices, "_choose", functools.cache(devices._choose.__wrapped__))
    monkeypatch.delenv(devices.SETTING, raising=False)
    return launched


def install(monkeypatch, name, arch, shared_bytes=64 << 10):
    """Make such a GPU the device in use. Returns the list of its launches' arguments."""
    launched = plug_in(monkeypatch, name, arch, shared_bytes)
    device = gpu.Gpu()
    monkeypatch.setattr(devices, "current", lambda: device)
    return launched
