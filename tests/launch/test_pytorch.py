"""Tensors as arguments. Each test runs on a stand-in, and on PyTorch itself where there is one."""

import sys
from types import SimpleNamespace as Bag

import numpy as np
import pytest
from numba import cuda

import matmul_lab as lab
from matmul_lab.launch import pytorch
from support import kernel, operands

SCALE = """struct Pair { const float* from; float* to; };
__constant__ float factor[1];
__global__ void scale(Pair p) { p.to[threadIdx.x] = factor[0] * p.from[threadIdx.x]; }"""


class Tensor:
    """As much of a tensor on the CPU as the library uses."""

    layout, device, is_cuda = "strided", Bag(type="cpu"), False

    def __init__(self, array, requires_grad=False):
        self._array, self.requires_grad = array, requires_grad
        self.shape, self.dtype = array.shape, f"torch.{array.dtype}"
        self.numpy, self.is_contiguous = array.view, lambda: array.flags.c_contiguous
        self.detach = self.cpu = lambda: Tensor(array)
        self.contiguous = lambda: Tensor(np.ascontiguousarray(array))
        self.new_empty = lambda shape: Tensor(np.empty(shape, array.dtype))
        self.requires_grad_ = lambda: Tensor(array, True)
        self.ndim, self._version, self.is_inference = array.ndim, 0, lambda: False

    @property
    def mT(self):
        return Tensor(self._array.mT, self.requires_grad)


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.gpu)])
def torch(request, monkeypatch):
    if request.param == "real":
        return pytest.importorskip("torch")
    fake = Bag(Tensor=Tensor, from_numpy=Tensor, strided="strided", bfloat16="torch.bfloat16")
    fake.is_grad_enabled = lambda: True
    fake.autograd = Bag(
        graph=Bag(increment_version=lambda t: setattr(t, "_version", t._version + 1))
    )
    monkeypatch.setitem(sys.modules, "torch", fake)
    return fake


def test_a_product_is_the_kind_of_array_that_a_is(torch):
    a, b, _ = operands((5, 7, 3), whole=True)
    A, B, C = map(torch.from_numpy, (a, b, np.zeros((5, 7), np.float32)))
    assert isinstance(product := lab.matmul(A, b), torch.Tensor)
    assert isinstance(lab.matmul(a, B), np.ndarray) and lab.matmul(A, B, out=C) is C
    assert (product.numpy() == a @ b).all() and (C.numpy() == a @ b).all()
    assert (lab.matvec(A, torch.from_numpy(a[0])).numpy() == a @ a[0]).all()


def test_a_products_inputs_may_be_views(torch):
    a, b, _ = operands((5, 7, 3), whole=True)
    flipped, strided = torch.from_numpy(a.T.copy().T), torch.from_numpy(b.repeat(2, 1)[:, ::2])
    assert (lab.matmul(flipped, strided).numpy() == a @ b).all()


def test_a_launcher_that_needs_a_workspace_takes_tensors(torch):
    a, x, _ = operands((2, 16500), whole=True)
    y = np.zeros(2, np.float32)
    lab.launcher("matvec/row_pieces")(*map(torch.from_numpy, (a, x, y)))
    assert (y == a @ x).all()


def test_a_tensor_can_be_in_a_struct_twice_or_set_a_variable(torch):
    x, scale = torch.from_numpy(np.arange(4, dtype=np.float32)), kernel(SCALE)
    scale.variable("factor").set(torch.from_numpy(np.float32([3])))
    scale[1, 4]({"from": x, "to": x})
    assert x.numpy().tolist() == lab.to_device(x).get().tolist() == [0, 3, 6, 9]


def test_a_refusal_gives_pytorchs_own_cure(torch, monkeypatch):
    a, b, _ = operands((4, 4, 4))
    A, B, naive = torch.from_numpy(a), torch.from_numpy(b), lab.launcher("matmul/naive")
    learning = torch.from_numpy(a).requires_grad_()
    with pytest.raises(lab.LaunchError, match=r"\.contiguous\(\)"):
        naive(A, torch.from_numpy(b.T), lab.empty((4, 4)))
    for multiply in (lab.matmul, lambda A, B: naive(A, B, lab.empty((4, 4)))):
        with pytest.raises(lab.LaunchError, match=r"requires grad.*\.detach\(\)"):
            multiply(learning, B)
    with pytest.raises(lab.LaunchError, match=r"float64. Use `.to\(torch.float32\)`"):
        naive(torch.from_numpy(a.astype(float)), B, lab.empty((4, 4)))
    monkeypatch.setattr(torch, "is_grad_enabled", lambda: False)
    assert not lab.matmul(learning, B).requires_grad


def versions_after(torch, launch, count=3):
    tensors = [torch.from_numpy(np.ones((4, 4), np.float32)) for _ in range(count)]
    launch(*tensors)
    return [tensor._version for tensor in tensors]


@pytest.mark.parametrize(
    ("body", "versions"),
    [
        ("c[i] = a[i] + b[i];", [0, 0, 1]),
        ("if (b) atomicAdd(a, b[i]);", [1, 0, 0]),
        ("(i % 2 ? a : b)[i] = c[i];", [1, 1, 0]),
        ("for (float* p = b + i; p < b + 16; p += blockDim.x) *p = *a;", [0, 1, 0]),
        ("((float4*)b)[i] = ((float4*)c)[i];", [0, 1, 0]),
        ("put(c + i, a[i]);", [0, 0, 1]),
        ("__shared__ float* s; if (!i) s = b; __syncthreads(); s[i] = *a;", [0, 1, 0]),
    ],
)
def test_autograd_is_told_of_the_tensors_that_a_kernel_writes_and_no_others(torch, body, versions):
    source = f"""__device__ __noinline__ void put(float* p, float x) {{ *p = x; }}
    __global__ void f(float* a, float* b, float* c) {{ int i = threadIdx.x; {body} }}"""
    assert versions_after(torch, kernel(source)[1, 4]) == versions


def test_autograd_is_told_of_products_structs_and_numba_too(torch):
    @cuda.jit
    def add(a, n, b, c):
        b[cuda.threadIdx.x, 0] = a[0, 0] + n * c[0, 1]

    assert versions_after(torch, lab.matmul) == [0, 0, 1]
    assert versions_after(torch, lab.launcher("matmul/tiled")) == [0, 0, 1]
    (scale := kernel(SCALE)).variable("factor").set([2])
    assert versions_after(torch, lambda *pair: scale[1, 4](pair), 2) == [0, 1]
    assert versions_after(torch, lambda a, *bc: lab.from_numba(add)[1, 4](a, 2, *bc)) == [0, 1, 0]


@pytest.mark.gpu
def test_autograd_refuses_a_saved_tensor_that_was_overwritten_on_the_gpu():
    torch = pytest.importorskip("torch")
    x, w = torch.ones(4, 4, device="cuda"), torch.ones(4, 4, device="cuda", requires_grad=True)
    loss, twos = (x @ w).sum(), torch.full((4, 4), 2.0, device="cuda")
    lab.matmul(twos, twos, out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        product = lab.matmul(twos.bfloat16().T, twos.bfloat16())
    assert product.dtype == torch.bfloat16 and (product == 16).all().item()


def test_two_streams_wait_for_each_other(monkeypatch):
    log = []

    def stream(address):
        return Bag(cuda_stream=address, wait_stream=lambda s: log.append((address, s.cuda_stream)))

    cupy = Bag(cuda=Bag(get_current_stream=lambda: Bag(ptr=0)))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    for current in (stream(0), stream(7)):
        cuda = Bag(current_stream=lambda s=current: s, default_stream=lambda: stream(0))
        monkeypatch.setitem(sys.modules, "torch", Bag(cuda=cuda))
        with pytorch.in_order([Bag(is_cuda=True)]):
            log.append("launch")
    assert log == ["launch", (0, 7), "launch", (7, 0)]


@pytest.mark.gpu
def test_a_product_takes_its_turn_in_a_side_stream():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA build of PyTorch")
    A = torch.zeros(2048, 2048, device="cuda")
    lab.matmul(A, A)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        A += 1
        C = lab.matmul(A, A)
        assert C.is_cuda and (C == 2048).all().item()
