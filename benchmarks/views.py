"""Time `lab.matmul` beside cuBLAS on what `matmul-lab bench` leaves out. Needs a GPU and PyTorch.

That is transposed views, short sums, stacks and bfloat16; and shapes drawn at random, none of which
the choice of kernel was fitted to.
"""

import functools
import math
import random
import statistics

import torch

import matmul_lab as lab
from matmul_lab.launch import devices
from matmul_lab.timing import clock

torch.backends.cuda.matmul.allow_tf32 = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False

VIEWS = {  # the shapes as stored, and which of A and B is transposed
    "A.T @ B, 4096^3": ((4096, 4096), (4096, 4096), "A"),
    "A @ B.T, 4096^3": ((4096, 4096), (4096, 4096), "B"),
    "A.T @ B, 784 x 256 x 128": ((128, 784), (128, 256), "A"),
    "A @ B.T, 16 x 4096 x 4096": ((16, 4096), (4096, 4096), "B"),
    "3333 x 2222 x 129": ((3333, 129), (129, 2222), ""),
    "96 of 512 x 512 x 64, A @ B.mT": ((96, 512, 64), (96, 512, 64), "B"),
    "1000 of 32^3": ((1000, 32, 32), (1000, 32, 32), ""),
    "8 of 1024^3": ((8, 1024, 1024), (8, 1024, 1024), ""),
}
RANDOM_SHAPES = 40


def share(of_a, of_b, transposed, dtype):
    """Our speed over cuBLAS's."""
    a, b = (torch.randn(shape, device="cuda", dtype=dtype) for shape in (of_a, of_b))
    a, b = (a.mT if "A" in transposed else a), (b.mT if "B" in transposed else b)
    theirs, ours = a @ b, lab.matmul(a, b)
    assert (ours - theirs).double().norm() < 0.01 * theirs.double().norm()
    works = [functools.partial(matmul, a, b, out=ours) for matmul in (lab.matmul, torch.matmul)]
    mine, library = clock.events(devices.gpu(), works)
    return library.median / mine.median


def random_shapes(rng):
    """Sides from 8 to 8192, evenly on a log scale; half are multiples of 8, and the rest any."""
    while True:
        unit = rng.choice((1, 8))
        shape = [unit * math.ceil(2 ** rng.uniform(3, 13) / unit) for _ in "MNK"]
        if 1e6 < math.prod(shape) < 3e10:
            yield shape


if __name__ == "__main__":
    print(torch.cuda.get_device_name(), "and the share of cuBLAS in float32, then bfloat16")
    for name, case in VIEWS.items():
        print(f"{name:32}", *(f"{share(*case, t):5.0%}" for t in (torch.float32, torch.bfloat16)))
    for dtype in (torch.float32, torch.float16):
        shapes = zip(range(RANDOM_SHAPES), random_shapes(random.Random(2026)), strict=False)
        shares = {(M, N, K): share((M, K), (K, N), "", dtype) for _, (M, N, K) in shapes}
        worst, mean = min(shares, key=shares.get), statistics.geometric_mean(shares.values())
        print(
            f"{len(shares)} random shapes, {dtype}: {mean:.0%}, and {shares[worst]:.0%} at {worst}"
        )
