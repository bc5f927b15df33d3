"""Time the last kernels of lessons 27 and 28 beside PyTorch's, on an A100 or newer.

python benchmarks/beside_pytorch.py            needs a GPU and PyTorch
python benchmarks/beside_pytorch.py --check    needs neither: our side alone, at small sizes
"""

import argparse
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import matmul_lab as lab
from matmul_lab.course.exercises import worked_answer

MATRICES = [(11008, 4096), (28672, 8192)]
HEADS_AND_TOKENS = [(32, 1024), (64, 4096)]
PAST_L2 = 400e6  # bytes of weights that are read before a matrix has its turn again

nibble_weights = lab.load("quantised/nibble_weights")["nibble_weights"]
flash = lab.load("attention/flash")["flash"]
quantise = worked_answer("quantise-groups")
rng = np.random.default_rng(0)


def product(Q: Any, ranges: Any, p: Any, x_scales: Any, y: Any) -> None:
    (M, words), rows = Q.shape, 4 * nibble_weights.constant("ROWS")
    nibble_weights[lab.cdiv(M, rows), (32, 4)](Q, ranges, p, x_scales, y, M, 8 * words)


def whole_product(x: Any, Q: Any, ranges: Any, p: Any, x_scales: Any, y: Any) -> None:
    """From floats to floats, which is the job that PyTorch's kernel does."""
    quantise(x, p, x_scales)
    product(Q, ranges, p, x_scales, y)


def attention(Q: Any, K: Any, V: Any, out: Any) -> None:
    H, N, _ = Q.shape
    flash[(H, lab.cdiv(N, 64 * flash.constant("STRIPS"))), 128](Q, K, V, out, N)


def layer(M: int, N: int) -> tuple[Any, list[Any], Any]:
    """Random nibbles, the arguments of `whole_product`, and its right result."""
    q = rng.integers(0, 16, (M, N // 128, 128), np.uint8)
    ranges = (rng.uniform(0.5, 1, (M, N // 128, 1)) * [1, -7.5]).astype(np.float16)
    x = rng.standard_normal((N // 128, 128), np.float32)
    y = (ranges[..., 0] * np.einsum("igj,gj->ig", q, x) + ranges[..., 1] * x.sum(1)).sum(1)
    fours = q.reshape(M, -1, 2, 4)
    Q = (fours[:, :, 0] | fours[:, :, 1] << 4).reshape(M, -1).view(np.int32)
    outputs = np.zeros(x.shape, np.int8), np.zeros(len(x), np.float32), np.zeros(M, np.float32)
    return q.reshape(M, N), [x, Q, ranges, *outputs], y


def require_near(name: str, got: Any, right: Any, limit: float) -> None:
    got, right = np.float32(got), np.float32(right)
    if not (gap := np.linalg.norm(got - right) / np.linalg.norm(right)) < limit:
        raise SystemExit(f"{name} is wrong: its relative error is {gap:.2g}.")


def check() -> None:
    _, arguments, y = layer(37, 1280)
    whole_product(*arguments)
    require_near("The 4-bit product", arguments[-1], y, 0.02)
    Q, K, V, out = rng.standard_normal((4, 2, 300, 64)).astype(np.float16)
    attention(Q, K, V, out)
    P = np.tril(np.exp(np.float64(Q) @ K.mT / 8))
    require_near("Attention", out, P @ V / P.sum(axis=2, keepdims=True), 0.002)
    print("Both of our kernels are right. Nothing was timed.")


def microseconds(calls: Sequence[Callable[[], Any]]) -> float:
    """The median time of one call. They queue behind a wait, so Python's time is left out."""
    import torch

    times = []
    for _ in range(11):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(200_000_000)
        start.record()
        for call in calls:
            call()
        end.record()
        is_queued = not start.query()
        end.synchronize()
        if is_queued:
            times.append(1e3 * start.elapsed_time(end) / len(calls))
    if not times:
        raise SystemExit("Python could not queue the launches before the GPU's wait ended.")
    return statistics.median(times)


def time_product(M: int, N: int) -> None:
    import torch

    q, arguments, y = layer(M, N)
    x, Q, ranges, *outputs = (torch.from_numpy(a).cuda() for a in arguments)
    pairs = torch.from_numpy(q[:, ::2] << 4 | q[:, 1::2]).cuda()
    their_Q, their_x = torch._convert_weight_to_int4pack(pairs, 8), x.reshape(1, N).bfloat16()
    scale, low = ranges.float().unbind(2)  # its weights are scale * (q - 8) + zero
    their_ranges = torch.stack([scale.T, (low + 8 * scale).T], dim=2).bfloat16().contiguous()

    whole_product(x, Q, ranges, *outputs)
    require_near("Our product", outputs[-1].cpu().numpy(), y, 0.02)
    theirs = partial(torch._weight_int4pack_mm, their_x)
    require_near("PyTorch's", theirs(their_Q, 128, their_ranges)[0].float().cpu().numpy(), y, 0.02)

    copies = range(int(PAST_L2 / Q.nbytes) + 2)
    ours = [(Q.clone(), ranges.clone(), *outputs) for _ in copies]
    rivals = {
        "PyTorch": [partial(theirs, their_Q.clone(), 128, their_ranges.clone()) for _ in copies],
        "ours, with x's rounding": [partial(whole_product, x, *each) for each in ours],
        "ours, the product alone": [partial(product, *each) for each in ours],
    }
    report(f"4-bit weights, {M} x {N}", rivals, (Q.nbytes + ranges.nbytes) / 1e3, "GB/s")


def time_attention(H: int, N: int) -> None:
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    Q, K, V, out = torch.randn(4, H, N, 64, device="cuda", dtype=torch.float16)

    def theirs() -> Any:
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            arguments = Q[None], K[None], V[None]
            return torch.nn.functional.scaled_dot_product_attention(*arguments, is_causal=True)[0]

    attention(Q, K, V, out)
    require_near("Our attention", out.cpu().numpy(), theirs().cpu().numpy(), 0.002)
    rivals = {"FlashAttention-2": [theirs] * 10, "ours": [partial(attention, Q, K, V, out)] * 10}
    report(f"Causal attention, {H} heads of {N} x 64", rivals, 128 * H * N * N / 1e6, "TFLOP/s")


def report(title: str, rivals: dict[str, Any], work: float, unit: str) -> None:
    """Each one's time, its rate (`work` for each microsecond), and its speed beside the first."""
    print(title)
    times = {name: microseconds(calls) for name, calls in rivals.items()}
    first = next(iter(times.values()))
    for name, time in times.items():
        print(f"  {name:24}{time:8.1f} µs {work / time:6,.0f} {unit} {first / time:5.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--check", action="store_true", help="check our side, and time nothing")
    if parser.parse_args().check:
        return check()
    import torch

    print(f"Measured on {torch.cuda.get_device_name()}, with PyTorch {torch.__version__}")
    with lab.unchecked():
        for shape in MATRICES:
            time_product(*shape)
        for shape in HEADS_AND_TOKENS:
            time_attention(*shape)


if __name__ == "__main__":
    main()
