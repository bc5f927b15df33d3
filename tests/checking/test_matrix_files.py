import tracemalloc

import numpy as np
import pytest

import matmul_lab as lab

TEXT = "2 3\n1. 2.5 -3\n4e0 .5 6\n"
MATRIX = [[1, 2.5, -3], [4, 0.5, 6]]


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        "\ufeff" + TEXT,
        TEXT.replace(" ", "\t"),
        "\n" + TEXT.replace("\n", " \n\n"),
        TEXT.upper().strip(),
        "2 3\n1 2.5 -3 4 .5 6",
    ],
)
def test_text_as_people_save_it(tmp_path, text):
    (tmp_path / "a.RAW").write_bytes(text.encode())
    matrix = lab.read_matrix(tmp_path / "a.RAW")
    assert matrix.dtype == np.float32 and matrix.tolist() == MATRIX


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT[:-3], "truncated"),
        (TEXT + "7", "has 7"),
        ("", "first line"),
        (TEXT[4:], "first line"),
        (TEXT.replace("2.5", "2,5"), "line 2 has '2,5'"),
        (TEXT.encode("utf-16"), "UTF-8"),
        (TEXT.replace("6", "1e99"), "too large"),
        ("99999999 99999999\n1", "truncated"),
        ("2 3\n1 2\n3 4\n5 6", "3 lines of 2"),
    ],
)
def test_bad_text(tmp_path, content, message):
    (tmp_path / "a.raw").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(lab.InputError, match=message):
        lab.read_matrix(tmp_path / "a.raw")


@pytest.mark.parametrize("between", ["\n", " "])
def test_a_large_file_needs_little_more_memory_than_its_values(tmp_path, between):
    matrix = np.random.default_rng(0).integers(10, 100, (600, 500))
    path = tmp_path / "a.txt"
    path.write_text("600 500\n" + between.join(map(str, matrix.flat)))
    tracemalloc.start()
    read, (_, peak) = lab.read_matrix(path), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.array_equal(read, matrix)
    assert peak < 6 * path.stat().st_size


def test_a_misfit_far_down_has_its_line(tmp_path):
    (tmp_path / "a.txt").write_text("300 300\n" + "1.5\n" * 89_999 + "x")
    with pytest.raises(lab.InputError, match="line 90001 has 'x'"):
        lab.read_matrix(tmp_path / "a.txt")


def test_npy(tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, np.asfortranarray(MATRIX))
    matrix = lab.read_matrix(str(path))
    assert matrix.tolist() == MATRIX and matrix.flags.c_contiguous and type(matrix) is np.ndarray
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(lab.InputError, match="truncated"):
        lab.read_matrix(path)
    with pytest.raises(lab.InputError, match="No such file"):
        lab.read_matrix(tmp_path / "missing.raw")
