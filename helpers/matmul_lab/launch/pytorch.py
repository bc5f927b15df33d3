"""PyTorch's tensors as buffers, with no copy.

PyTorch is never imported here: whoever has a tensor has imported it already.
"""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from .. import bfloat16
from ..devices.gpu_memory import GPU_MEMORY
from ..errors import LaunchError
from ..runtime.memory import HOST, Buffer


def is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def tensors_in(values: Iterable[Any]) -> Iterator[Any]:
    """The tensors among some arguments, and inside their structs."""
    for value in values:
        if isinstance(value, dict | tuple | list):
            yield from tensors_in(value.values() if isinstance(value, dict) else value)
        elif is_tensor(value):
            yield value


def _refusal(tensor: Any) -> str:
    torch = sys.modules["torch"]
    if tensor.requires_grad and torch.is_grad_enabled():
        return (
            "requires grad, but autograd cannot see into a kernel, so its gradient would be lost. "
            "Call this from a torch.autograd.Function, or pass `.detach()`."
        )
    if tensor.device.type not in ("cpu", "cuda"):
        return f"is on the device {tensor.device}. Move it with `.cpu()` or `.cuda()`."
    if tensor.layout != torch.strided:
        return "is not a dense tensor. Pass `.to_dense()`."
    if not tensor.is_contiguous():
        return (
            "is not contiguous: it is a transposed, sliced or expanded view, whose rows do not lie "
            "end to end. Pass a row-major copy: `.contiguous()`."
        )
    return ""


def _on_gpu(tensor: Any, name: str) -> Any:
    try:
        import cupy
    except ImportError:
        raise LaunchError(
            f"{name} is on a GPU, which takes CuPy to reach. Run `matmul-lab doctor` for the fix, "
            "or pass `.cpu()`."
        ) from None
    if tensor.device.index != (ours := cupy.cuda.Device().id):
        raise LaunchError(f"{name} is on {tensor.device}, and kernels run on cuda:{ours}.")
    return cupy.asarray(tensor)


def as_buffer(tensor: Any, name: str) -> Buffer:
    """A buffer in the tensor's own memory. `name` is for the error, if there can be none."""
    if refusal := _refusal(tensor):
        raise LaunchError(f"{name} {refusal}")
    torch, plain = sys.modules["torch"], tensor.detach()
    if is_bfloat := tensor.dtype == torch.bfloat16:  # which neither library would take by name
        plain = plain.view(torch.int16)
    try:
        array = _on_gpu(plain, name) if tensor.is_cuda else plain.numpy()
    except (TypeError, KeyError, RuntimeError) as error:
        raise LaunchError(f"{name}, a tensor of {tensor.dtype}, cannot be used: {error}") from None
    if not tensor.is_cuda:
        return HOST.adopt(array.view(bfloat16.dtype()) if is_bfloat else array)
    buffer = GPU_MEMORY.adopt(array)
    return replace(buffer, dtype=bfloat16.dtype()) if is_bfloat else buffer


def as_stored(tensor: Any, name: str) -> tuple[Buffer, bool]:
    """A product's input, and whether the buffer holds its transpose. Other views are copied."""
    if tensor.layout != sys.modules["torch"].strided or tensor.is_contiguous():
        return as_buffer(tensor, name), False
    if tensor.ndim > 1 and tensor.mT.is_contiguous():
        return as_buffer(tensor.mT, name), True
    return as_buffer(tensor.contiguous(), name), False


def on_host(value: Any) -> Any:
    """A tensor's numbers as a NumPy array, wherever they are. Anything else is left as it is."""
    if not is_tensor(value):
        return value
    return as_buffer(value.detach().cpu().contiguous(), "The tensor").array


def note_written(tensor: Any) -> None:
    """Raise its version counter, so that autograd refuses to use a value that it saved earlier."""
    if not tensor.is_inference():  # which has no counter
        sys.modules["torch"].autograd.graph.increment_version(tensor)


@contextlib.contextmanager
def in_order(tensors: Iterable[Any]) -> Iterator[None]:
    """Put the launches inside in their place among the work of PyTorch's current stream.

    They stay on CuPy's stream, with the rest of ours. Usually that is the same one.
    """
    if "cupy" not in sys.modules or not any(tensor.is_cuda for tensor in tensors):
        yield
        return
    cuda, address = sys.modules["torch"].cuda, sys.modules["cupy"].cuda.get_current_stream().ptr
    if (theirs := cuda.current_stream()).cuda_stream == address:
        yield
        return
    ours = cuda.ExternalStream(address) if address else cuda.default_stream()
    ours.wait_stream(theirs)
    try:
        yield
    finally:
        theirs.wait_stream(ours)
