"""PyTorch's device "cuda", which is the CPU here, since Triton's users ask for it by name."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from ..host.matrices import Product
from .events import Event, Stream
from .properties import ATTRIBUTES, CAPABILITY, MEMORY_BYTES, NAME
from .stand_ins import StandIn, nothing, say_once

_KEPT_ON_CPU = 'There is no GPU, so PyTorch\'s tensors for the device "cuda" are kept on the CPU.'
_noted = ContextVar[list[Product | None] | None]("noted", default=None)


@contextlib.contextmanager
def noting_products() -> Iterator[list[Product | None]]:
    """List PyTorch's products, which take a CPU minutes, in place of doing them.

    Its other work is done, and is listed as None.
    """
    token = _noted.set(noted := list[Product | None]())
    try:
        yield noted
    finally:
        _noted.reset(token)


def _product(torch: Any, a: Any, b: Any, result: Any) -> Product:
    precision = str(a.dtype).removeprefix("torch.")
    if precision == "float32" and torch.get_float32_matmul_precision() != "highest":
        precision = "tf32"
    columns = b.shape[-1] if b.ndim > 1 else 1
    rows, nbytes = result.numel() // max(columns, 1), a.nbytes + b.nbytes + result.nbytes
    return Product(1, rows, columns, a.shape[-1], precision, nbytes)


def _is_asked_by_user() -> bool:
    """PyTorch's own code, and ours, must still be told the truth."""
    package = sys._getframe(2).f_globals.get("__name__", "").partition(".")[0]
    return package not in ("torch", "matmul_lab")


def _for_users(real: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **options: (ours if _is_asked_by_user() else real)(*args, **options)


def _mode(torch: Any) -> Any:
    products = (torch.matmul, torch.mm, torch.bmm, torch.Tensor.matmul, torch.Tensor.__matmul__)

    def moved(device: Any) -> Any:
        is_named = isinstance(device, str | torch.device) and str(device).startswith("cuda")
        if not is_named and type(device) is not int:  # a number stands for a GPU
            return device
        say_once(_KEPT_ON_CPU)
        return "cpu"

    def is_of_halves(args: Any) -> bool:
        types = {getattr(arg, "dtype", None) for arg in args}
        return types in ({torch.float16}, {torch.bfloat16})

    def on_cpu(function: Any, args: Any, options: dict[str, Any]) -> Any:
        if function in products and not options and is_of_halves(args):
            # A GPU sums in float32 too, and a CPU can be far slower in 16 bits.
            return function(*(arg.float() for arg in args)).to(args[0].dtype)
        if function is torch.Tensor.cuda:
            function, args, options = torch.Tensor.to, (args[0], "cuda"), {}
        if function is torch.Tensor.pin_memory:
            return args[0]
        options.pop("pin_memory", None)
        if "device" in options:
            options["device"] = moved(options["device"])
        if function is torch.device and moved([*args, options.get("type")][0]) == "cpu":
            return torch.device("cpu")
        if function not in (torch.Tensor.to, torch._C._nn._parse_to):
            return function(*args, **options)
        return function(*map(moved, args), **options)

    class OnCpu(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, _: Any, args: Any = (), options: Any = None):  # type: ignore[no-untyped-def]
            options, noted = dict(options or {}), _noted.get()
            if noted is not None and function in products and len(args) == 2:
                result = function(*(arg.to("meta") for arg in args))
                noted.append(_product(torch, args[0], args[1], result))
                return options.get("out", args[0].new_zeros(result.shape))
            result = on_cpu(function, args, options)
            if noted is not None and torch.is_tensor(result) and not result._is_view():
                noted.append(None)
            return result

    return OnCpu()


def install(torch: Any) -> None:
    (mode := _mode(torch)).__enter__()
    node = torch.autograd.function.BackwardCFunction
    apply = node.apply

    def backward(*args: Any) -> Any:
        with mode:  # which is suspended inside PyTorch's functions, and so in a user's `backward`
            return apply(*args)

    node.apply = backward
    torch.Tensor.is_cuda = property(_for_users(torch.Tensor.is_cuda.__get__, lambda _: True))
    device = StandIn(
        "the device's properties",
        name=NAME,
        major=CAPABILITY[0],
        minor=CAPABILITY[1],
        total_memory=MEMORY_BYTES,
        multi_processor_count=ATTRIBUTES["MultiProcessorCount"],
        max_threads_per_multi_processor=ATTRIBUTES["MaxThreadsPerMultiProcessor"],
        shared_memory_per_block=ATTRIBUTES["MaxSharedMemoryPerBlock"],
        shared_memory_per_multiprocessor=ATTRIBUTES["MaxSharedMemoryPerMultiprocessor"],
        regs_per_multiprocessor=ATTRIBUTES["MaxRegistersPerMultiprocessor"],
        L2_cache_size=ATTRIBUTES["L2CacheSize"],
        warp_size=ATTRIBUTES["WarpSize"],
    )
    answers: dict[str, Callable[..., Any]] = {
        **dict.fromkeys(("synchronize", "set_device", "set_stream", "init"), nothing),
        **dict.fromkeys(("current_stream", "default_stream"), lambda *_: Stream.null),
        "stream": lambda stream: stream or Stream.null,
        **dict.fromkeys(("reset_peak_memory_stats", "reset_max_memory_allocated"), nothing),
        **dict.fromkeys(("is_available", "is_bf16_supported"), lambda: True),
        "mem_get_info": lambda *_: (MEMORY_BYTES, MEMORY_BYTES),
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "get_device_name": lambda *_: NAME,
        "get_device_capability": lambda *_: CAPABILITY,
        "get_device_properties": lambda *_, **__: device,
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, _for_users(getattr(torch.cuda, name), answer))
    for package in (torch.cuda, torch.cpu):  # as Triton's tutorials say: `getattr(torch, type)`
        package.Event, package.Stream = Event, Stream
    torch.cpu.set_stream = torch.cuda.nvtx.range_push = torch.cuda.nvtx.range_pop = nothing
    torch.cuda.device.__enter__ = torch.cuda.device.__exit__ = nothing
