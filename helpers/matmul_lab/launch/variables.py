"""`kernel.variable`: the `__constant__` and `__device__` variables of a module."""

import math
import weakref
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..compiler.program import Global, Module, Parameter
from ..errors import InputError, LaunchError
from ..runtime.device import Device
from ..runtime.memory import Array, DType, as_bytes, is_numeric
from . import arguments, devices, structs
from .arrays import as_numpy


@dataclass
class _Whereabouts:
    """Each device has its own copy of a module's variables, and one of them is up to date."""

    device: Device
    assigned: set[str] = field(default_factory=set)  # the variables that `set` has been called on


_modules: weakref.WeakKeyDictionary[Module, _Whereabouts] = weakref.WeakKeyDictionary()


def _holds_pointers(fields: tuple[Parameter, ...]) -> bool:
    return any(field.is_array or _holds_pointers(field.fields) for field in fields)


def _is_portable(variable: Global) -> bool:
    """Whether its bytes mean the same on every device, as an address does not."""
    return variable.dtype is not None or (
        bool(variable.fields) and not _holds_pointers(variable.fields)
    )


def copy_to(device: Device, module: Module) -> None:
    """Give a device today's values of a module's variables."""
    place = _modules.get(module)
    if place is None or place.device.memory is device.memory:
        return
    for name, variable in module.variables.items():
        can_have_changed = variable.space != "const" or name in place.assigned
        if can_have_changed and _is_portable(variable):
            device.variable(module, variable).write(place.device.variable(module, variable).read())


def bring_to(device: Device, module: Module) -> None:
    """Have a module's variables follow its kernels, as from a GPU into a trace and back."""
    copy_to(device, module)
    _modules.setdefault(module, _Whereabouts(device)).device = device


def assigned_in(module: Module) -> list[str]:
    """The names of the variables that Python has set."""
    return sorted(_modules[module].assigned) if module in _modules else []


def hold_addresses(module: Module) -> bool:
    return not all(map(_is_portable, module.variables.values()))


def _has_bit_fields(fields: tuple[Parameter, ...]) -> bool:
    return any(field.bits or _has_bit_fields(field.fields) for field in fields)


class DeviceVariable:
    """A variable that all the kernels of one source share. It keeps its value between launches."""

    def __init__(self, module: Module | None, name: str) -> None:
        variables = module.variables if module else {}
        found = [v for full, v in variables.items() if name in (full, full.split("::")[-1])]
        if module is None or (len(found) != 1 and name not in variables):
            known = f"It has {', '.join(variables)}." if variables else "It has none."
            raise InputError(
                f"The kernel's source has no single __constant__ or __device__ variable named "
                f"{name!r}. {known}"
            )
        self._module, self._global = module, variables.get(name) or found[0]
        if not _is_portable(self._global):
            raise InputError(
                f"`{name}` holds an address, which Python cannot set or get. Pass the array to the "
                "kernel as an argument."
            )
        self.name, self.shape, dtype = self._global.name, self._global.shape, self._global.dtype
        itemsize = self._global.size // math.prod(self.shape)
        self.dtype: DType = (
            structs.record_type(self._global.fields, itemsize) if dtype is None else dtype
        )

    def __repr__(self) -> str:
        return f"<Variable {self.name}: {self.dtype} of shape {self.shape}>"

    def _structs(self, value: Any) -> Array:
        if getattr(value, "dtype", None) == self.dtype:
            return np.asarray(value)
        shape, fields = self.shape, self._global.fields
        if shape and (isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0):
            shape = (len(value), *shape[1:])
        whole = Parameter(
            self.name, None, False, fields=fields, size=self.dtype.itemsize, shape=shape
        )
        return np.frombuffer(arguments.struct(whole, value).numbers, self.dtype).reshape(shape)

    def _numbers(self, value: Any) -> Array:
        try:
            given = as_numpy(value)
        except ValueError:  # rows of different lengths
            given = np.array(None)
        if not is_numeric(given.dtype):
            raise LaunchError(f"`{self.name}` needs numbers, not {type(value).__name__}.")
        with np.errstate(all="ignore"):
            cast = given.astype(self.dtype)
            is_whole = self.dtype.kind in "biu"
            kept = cast == given if is_whole else np.isfinite(cast) == np.isfinite(given)
        if not np.all(kept):
            misfit = given[~kept].flat[0]
            raise LaunchError(f"{misfit} does not fit in `{self.name}`, which holds {self.dtype}.")
        return cast

    def set(self, array: Any) -> None:
        """Copy values in, from its start on, as cudaMemcpyToSymbol does. They take its type."""
        if self._global.is_const:
            raise InputError(
                f"`{self.name}` is declared const, so the compiler may have built its value into "
                "the kernels. Take the `const` away to set it."
            )
        values = self._structs(array) if self._global.fields else self._numbers(array)
        rows_differ = values.ndim > 1 < len(self.shape) and values.shape[1:] != self.shape[1:]
        if values.nbytes > self._global.size or rows_differ:
            raise LaunchError(
                f"`{self.name}` has the shape {self.shape}, and was given {values.shape}."
            )
        bring_to(device := devices.current(), self._module)
        buffer = device.variable(self._module, self._global)
        raw = buffer.read()
        raw[: values.nbytes] = as_bytes(np.ascontiguousarray(values))
        buffer.write(raw)
        _modules[self._module].assigned.add(self.name)

    def get(self) -> Array:
        """Wait for the kernels launched so far, and copy the variable to the host."""
        if _has_bit_fields(self._global.fields):
            raise InputError(
                f"`{self.name}` has bit fields, which a NumPy array cannot hold. Have a kernel "
                "copy them to an array."
            )
        bring_to(device := devices.current(), self._module)
        raw = device.variable(self._module, self._global).read()
        return raw.view(self.dtype).reshape(self.shape)
