"""What `test_hardware.py` cannot show of `printf`: the formats that C has and a GPU lacks."""

import pytest

import matmul_lab as lab
from hardware.cases import stored
from hardware.printf_cases import UNPORTABLE
from support import kernel, traced

AS_IN_C = [
    "112|-1|-56", "70|ff|c8", *["1099511627776|5"] * 3, "3.14|", "     2.5|", "2.500000|",
]  # fmt: skip


def text_of(row):
    return bytes(row).rstrip(b"\0").decode().partition(": ")[2]


def test_they_are_printed_as_in_c_with_a_caveat():
    with lab.trace() as t:
        rows = UNPORTABLE.run(lab.compile(UNPORTABLE.source))
    assert list(map(text_of, rows)) == AS_IN_C
    assert len(t.caveats) == len(AS_IN_C) and "line 5 has `%zu`" in t.caveats[2]


def test_a_gpu_does_not_print_them():
    theirs = stored(UNPORTABLE)[1]
    for label, text in zip(UNPORTABLE.labels, AS_IN_C, strict=True):
        assert text_of(theirs[label]) != text


@pytest.mark.parametrize(("count", "caveats"), [(32, 0), (33, 1)])
def test_a_gpu_keeps_32_values(count, caveats, capsys):
    f = kernel(f'__global__ void f(int n) {{ printf("{"%d" * count}"{", n" * count}); }}')
    assert len(traced(f[1, 1], 7).caveats) == caveats
    assert capsys.readouterr().out == "7" * count


def test_a_huge_width_is_cut_short(capsys):
    traced(kernel('__global__ void f(int n) { printf("%*d", n, 1); }')[1, 1], 2**31 - 1)
    assert capsys.readouterr().out == "1".rjust(4096)
