"""Triton's PTX in the simulator. These run only where Triton and PyTorch are installed."""

import math
import tracemalloc

import pytest

import matmul_lab as lab
from matmul_lab.devices.simulator import back_ends
from matmul_lab.devices.simulator.native import passes

torch, triton = pytest.importorskip("torch"), pytest.importorskip("triton")
tl = triton.language
pytestmark = [pytest.mark.usefixtures("emulated"), pytest.mark.slow]


@triton.jit
def softmax(x, y, stride, n, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * stride + cols, mask=cols < n, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(y + tl.program_id(0) * n + cols, powers / tl.sum(powers, 0), mask=cols < n)


@triton.jit
def product(A, B, C, M, N, K, T: tl.constexpr, PRECISION: tl.constexpr):
    rows = tl.program_id(1) * T + tl.arange(0, T)[:, None]
    cols = tl.program_id(0) * T + tl.arange(0, T)[None, :]
    total = tl.zeros((T, T), tl.float32)
    for start in range(0, K, T):
        k = start + tl.arange(0, T)
        a = tl.load(A + rows * K + k[None, :], mask=(rows < M) & (k[None, :] < K), other=0.0)
        b = tl.load(B + k[:, None] * N + cols, mask=(k[:, None] < K) & (cols < N), other=0.0)
        total = tl.dot(a, b, total, input_precision=PRECISION)
    tl.store(C + rows * N + cols, total, mask=(rows < M) & (cols < N))


@triton.jit
def unmasked(x, by):
    offsets = tl.arange(0, 128)
    tl.store(x + offsets, by)


@triton.jit
def sines(x, BLOCK: tl.constexpr):
    place = x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(place, tl.sin(tl.load(place)))


@triton.jit
def racing_total(x, total):
    before = tl.load(total)
    tl.store(total, before + tl.load(x + tl.program_id(0)))


def multiply(A, B, C, precision="ieee"):
    (M, K), N = A.shape, B.shape[1]
    product[triton.cdiv(N, 32), triton.cdiv(M, 32)](A, B, C, M, N, K, 32, precision)


@pytest.mark.parametrize("n", [5, 300])
def test_masks_and_reductions_on_a_view(n):
    x = torch.randn(4, n + 3, device="cuda")[1:, 2:-1]
    y = torch.empty(3, n).cuda()
    softmax[(3,)](x, y, x.stride(0), n, triton.next_power_of_2(n))
    assert y.is_cuda and torch.allclose(y, x.softmax(1))


@pytest.mark.parametrize("shape", [(48, 64, 96), (33, 17, 41)])
@pytest.mark.parametrize(
    ("dtype", "precision"),
    [("float32", "ieee"), ("float32", "tf32"), ("float16", None), ("bfloat16", None)],
)
def test_dot(shape, dtype, precision):
    M, N, K = shape
    A, B = (torch.randint(-3, 4, size).to(getattr(torch, dtype)) for size in [(M, K), (K, N)])
    multiply(A, B, C := torch.empty(M, N), precision)
    assert torch.equal(C, A.float() @ B.float())


def test_a_fault_names_the_python_line():
    with pytest.raises(lab.KernelFault, match=r"(?s)tl.store\(x \+ offsets, by\).*mask="):
        unmasked[(1,)](torch.zeros(100), 2.0)


def test_a_launcher_can_be_checked_and_timed():
    assert lab.check(multiply, shapes=[(33, 17, 41)])
    A = torch.zeros(1024, 1024)
    assert 2 * 1024**3 / 67e9 < triton.testing.do_bench(lambda: multiply(A, A, A)) < 5


def test_spare_threads_and_local_memory_raise_no_alarm():
    """The block has more threads than elements, and a large angle needs an array of its own."""
    expected = (x := torch.logspace(0, 9, 16)).sin()
    sines[(2,)](x, 8)
    assert torch.allclose(x, expected, atol=1e-6)


def test_machine_code_leaves_shared_memory_to_the_compiler(monkeypatch):
    """Triton's reductions store to shared memory from several threads, which looks like a race."""
    suspected = []
    monkeypatch.setattr(back_ends, "PATIENCE", 0)
    monkeypatch.setattr(passes.Pass, "_note_stop", lambda _, __, block: suspected.append(block))
    x, y = torch.randn(6, 781), torch.empty(6, 781)
    softmax[(6,)](x, y, 781, 781, 1024)
    assert torch.allclose(y, x.softmax(1)) and not suspected


def test_a_race_between_programs_quotes_both_lines():
    with pytest.raises(lab.KernelFault, match=r"(?s)^race.*before = tl.load.*tl.atomic_add"):
        racing_total[(4,)](torch.rand(4), torch.zeros(1))


def test_the_device_cuda_is_known_in_a_backward_pass():
    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return 2 * x

        @staticmethod
        def backward(ctx, gradient):
            return gradient * torch.full((1,), 2.0, device="cuda")

    Twice.apply(x := torch.ones(1, device="cuda:0", requires_grad=True)).backward()
    assert x.grad == 2


@pytest.mark.parametrize("name", ["cuda", "cpu"])
def test_streams_and_events_by_either_name_of_the_device(name):
    assert triton.runtime.driver.active.get_active_torch_device().type == "cpu"
    package, x = getattr(torch, name), torch.zeros(128)
    package.set_stream(stream := package.Stream())
    start, end = package.Event(enable_timing=True), package.Event(enable_timing=True)
    with torch.cuda.stream(stream):
        start.record()
        unmasked[(1,)](x, 2.0)
        end.record()
    torch.cuda.default_stream().wait_stream(stream)
    assert start.elapsed_time(end) > 0 and x.sum() == 256


def test_of_pytorchs_own_work_only_a_product_has_a_time():
    A, large = torch.ones(4, 4), torch.empty(4096, 4096)
    assert math.isnan(triton.testing.do_bench(lambda: (A @ A).exp())) and (A @ A)[0, 0] == 4
    assert 2 * 4096**3 / 67e9 < triton.testing.do_bench(lambda: large @ large.T) < 4


def test_a_tensor_is_used_in_place():
    """This one's storage is not aligned, though its own first element is."""
    x = torch.from_numpy(torch.zeros(1 << 22).numpy()[1:])[3:]
    sines[(1,)](x, 512)
    tracemalloc.start()
    softmax[(1,)](x, y := torch.empty(4), 4, 4, 4)
    tracemalloc.reset_peak()
    softmax[(1,)](x, y, 4, 4, 4)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 2 and y.sum() == 1


@triton.jit
def store_then_load(x, y, out):
    offsets = tl.arange(0, 32)
    tl.store(x + offsets, 5.0)
    tl.debug_barrier()
    tl.store(out + offsets, tl.load(y + 16 + offsets))


@pytest.mark.parametrize("view", [lambda t: t, lambda t: torch.from_numpy(t.numpy())])
def test_a_store_through_one_view_is_seen_through_another(view):
    """With the second kind of view, the tensors share memory and yet have separate storages."""
    whole, out = torch.zeros(64), torch.empty(32)
    store_then_load[(1,)](view(whole[:32]), view(whole), out)
    assert out.tolist() == [5] * 16 + [0] * 16 and whole.sum() == 5 * 32


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_pytorchs_product_of_halves_is_summed_in_float32(dtype):
    torch.manual_seed(0)
    A = torch.randn(64, 64).to(getattr(torch, dtype)).requires_grad_()
    (C := A @ A.T).sum().backward()
    assert torch.equal(C, (A.float() @ A.float().T).to(A.dtype)) and A.grad.dtype == A.dtype
