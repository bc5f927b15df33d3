import ast
import json

import pytest

import matmul_lab as lab
from matmul_lab.compiler import fingerprints
from matmul_lab.course import gpu_only
from matmul_lab.timing import recordings


def key(code):
    return fingerprints.of_cell(ast.parse(code))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("2*n/(t*1e9)", "2*n/t*1e9"),
        ("print('a b')", "print('ab')"),
        ("print('(a)')", "print('a')"),
        ("print('a')", "print(a)"),
        ("f()", "f"),
        ("x = 1", "x = 1.0"),
        ("x = 0", "x = None"),
        ("x = ''", "x = b''"),
        ("x[a:]", "x[:a]"),
        ("f'{t: 8}'", "f'{t:8}'"),
        ("for i in x:\n a\n b", "for i in x:\n a\nb"),
    ],
)
def test_different_cells_have_different_keys(one, other):
    assert key(one) != key(other)


def test_comments_spacing_and_quotes_do_not_count():
    assert key("if a:\n  f('x', (1))") == key('\nif a :  # why\r\n\tf(u"x",\n 1,)\n\n')


def test_a_key_is_the_same_in_every_python():
    """These are the constructs whose trees changed between 3.11 and 3.14."""
    code = """
class C:
    def f(self, *, a, b=None):
        return f"{a=} {b!r:>{a}} é\\U0001fae8{a:{b}.{b}f}" "{" f'{ {**a, 1: 2} }{a:}'
"""
    assert key(code) == "7637562a18835ff3"


@pytest.fixture
def own_recording(tmp_path, monkeypatch, simulator):
    monkeypatch.setattr(recordings, "user_folder", lambda: tmp_path)

    def store(key):
        entries = {key: {"what": "cell", "text": "its output"}}
        stored = {"format": 1, "gpu": "Old GPU", "date": "2026-12-25", "entries": entries}
        (tmp_path / "old.json").write_text(json.dumps(stored))

    return store


def test_a_cell_that_was_recorded_by_version_0_1_is_found(own_recording):
    own_recording("d8636520b94c3f8f")
    assert "its output" in repr(gpu_only.run("", "print(2*n/(t*1e9))", {}))


def test_a_cell_does_not_get_the_output_of_its_twin(own_recording):
    own_recording(key("print(2*n/(t*1e9))"))
    assert "its output" in repr(gpu_only.run("", "print(2 * n / (t * 1e9))", {}))
    assert "has no recording" in repr(gpu_only.run("", "print(2*n/t*1e9)", {}))


@pytest.mark.parametrize(
    ("name", "old", "new", "is_same"),
    [
        ("naive", "__global__ void naive", "__global__\nvoid /* mine */ mine", True),
        ("tiled", "#define TILE 16", "#define TILE 8\n#define MINE", True),
        ("register_tiles", "register_tiles(", "mine(", True),
        ("naive", "+=", "-=", False),
    ],
)
def test_the_structure_of_a_kernel(name, old, new, is_same):
    source = lab.source(f"matmul/{name}")
    assert old in source
    before, after = map(fingerprints.of_cpp_structure, (source, source.replace(old, new)))
    assert (before == after) == is_same
