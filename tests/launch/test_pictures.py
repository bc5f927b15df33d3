import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.display.diagrams import DIAGRAMS
from support import kernel, operands, traced


@pytest.fixture(scope="module")
def tiled():
    return traced(lab.launcher("matmul/tiled"), *operands((32, 48, 32)))


def test_cells_of_a_thread_a_warp_and_a_block(tiled):
    marks = [axes.images[0].get_array() for axes in tiled.show_cells((2, 1), thread=(3, 4)).axes]
    assert [np.argwhere(each).tolist() for each in marks] == [
        [[20, 3], [20, 19]],
        [[4, 35], [20, 35]],
        [[20, 35]],
    ]
    assert "A 64 read; B 64 read; C 32 written" in repr(tiled.show_cells(warp=1))
    assert "A 512 read" in repr(tiled.show_cells())


def test_reads_beside_another_kernel(tiled):
    naive = traced(lab.launcher("matmul/naive"), *operands((32, 48, 32)))
    maps = [axes.images[0].get_array() for axes in naive.show_reads(beside=tiled).axes[:4]]
    assert [np.unique(each).tolist() for each in maps] == [[48], [32], [3], [2]]


def test_phases_have_a_still_and_a_frame_for_each_step(tiled):
    markup = tiled.show_phases()._repr_mimebundle_()["text/html"]
    assert (markup.count("display:block"), markup.count("display:none")) == (1, 5)
    assert 'max="5"' in markup


def test_a_picture_shows_the_inputs_as_they_were_and_changes_nothing():
    index = lab.to_device(np.array([5], np.int32))
    t = traced(
        kernel("__global__ void f(int* i, float* a) { a[i[0]++] = 1; }")[1, 1], index, lab.zeros(8)
    )
    for _ in range(2):
        assert t.show_cells().axes[1].images[0].get_array().argmax() == 5
    assert index.get()[0] == 6


def test_the_learners_text_stays_text():
    t = traced(
        kernel("__global__ void f(int* a) {\n*a = threadIdx.x; // <script> $\\bad{$\n}")[1, 2],
        lab.zeros(1, "i4"),
    )
    assert "<script>" not in t.show_source()._repr_mimebundle_()["text/html"]
    assert t.show_race().png().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("show", "message"),
    [
        (lambda t: t.show_cells(block=(3, 0)), r"last is \(2, 1\)"),
        (lambda t: t.show_sectors(warp=8), "no warp 8"),
        (lambda t: t.show_banks(line=1), "Try one of the lines"),
        (lambda t: t.show_race(), "no race"),
        (lambda t: traced(lambda: None).show_source(), "Nothing was launched"),
    ],
)
def test_what_cannot_be_shown(tiled, show, message):
    with pytest.raises(lab.InputError, match=message):
        show(tiled)


def test_every_diagram_is_used_by_a_lesson():
    from matmul_lab.course import lessons

    text = "".join(path.read_text(encoding="utf-8") for path in lessons.find())
    assert [name for name in DIAGRAMS if f'lab.figure(\\"{name}\\")' not in text] == []


def test_lanes_part_at_a_branch_and_meet_after_it():
    source = """__global__ void f(float* y) {
        int i = threadIdx.x;
        if (i < 40)
            y[i] = 1;
        else
            y[i] = 2;
        y[64 + i] = 3;
    }"""
    t = traced(kernel(source)[1, 64], lab.empty(128))

    def lanes_by_line(warp):
        (axes,) = t.show_lanes(warp=warp).axes
        lines = [int(label.get_text().split("|")[0]) for label in axes.get_yticklabels()]
        active = np.count_nonzero(axes.collections[0].get_array(), axis=1)
        return {line: count for line, count in zip(lines, active, strict=True) if 3 < line < 8}

    assert lanes_by_line(0) == {4: 32, 7: 32}
    assert lanes_by_line(1) == {4: 8, 6: 24, 7: 32}


def test_lanes_of_a_long_loop_are_cut_short(tiled):
    figure = tiled.show_lanes()
    assert "first 40 steps" in figure.get_suptitle() and "more steps" in figure.get_supxlabel()
