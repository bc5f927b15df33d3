"""A user's files are written whole or not at all, and a bad path gets a plain answer."""

import errno
import os
import stat

import pytest

import matmul_lab as lab
from matmul_lab.cli import main
from matmul_lab.course import lessons
from matmul_lab.course.exports.publishing import staged
from matmul_lab.files import write_atomically
from matmul_lab.timing import recordings
from support import python


@pytest.fixture(params=["hard links", "no hard links"])
def disk(request, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    if request.param == "no hard links":
        monkeypatch.setattr(os, "link", refuse)
    return tmp_path


def fill_disk(patch, after=0):
    """Let so many more files be written, and then no more."""
    room = iter(range(after))

    def fsync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    patch.setattr(os, "fsync", fsync)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_new_file_is_ordinary_and_is_then_kept(disk):
    assert write_atomically(disk / "new", b"one") and not write_atomically(disk / "new", b"two")
    assert contents(disk) == {"new": b"one"}
    (disk / "plain").touch()
    assert (disk / "new").stat().st_mode == (disk / "plain").stat().st_mode


def test_a_file_that_appears_during_the_writing_is_kept(disk, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: (disk / "new").write_bytes(b"mine"))
    assert not write_atomically(disk / "new", b"ours")
    assert contents(disk) == {"new": b"mine"}


def test_overwriting_keeps_permissions_and_links(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o640)
    link.symlink_to(real)
    assert write_atomically(link, b"new", overwrite=True)
    assert link.is_symlink() and contents(tmp_path) == {"real": b"new", "link": b"new"}
    assert stat.S_IMODE(real.stat().st_mode) == 0o640


def test_a_copy_that_is_cut_short_leaves_no_piece_of_a_lesson(tmp_path):
    words = ["open", str(tmp_path), "--copy-only"]
    cut_short = python(
        "import resource; from matmul_lab.cli import main\n"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192)); exit(main({words}))"
    )
    assert cut_short.returncode == 1 and "Cannot put the lessons" in cut_short.stderr
    assert main(words) == 0
    assert contents(tmp_path) == {path.name: lessons.for_learner(path) for path in lessons.find()}


def test_a_full_disk_leaves_a_recording_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setattr(recordings, "user_folder", lambda: tmp_path)
    monkeypatch.setattr(recordings, "IS_CHECKOUT", False)
    recordings.save("GPU", {"a": {"what": "cell", "text": "old"}})
    before = contents(tmp_path)
    fill_disk(monkeypatch)
    with pytest.raises(lab.InputError, match="unchanged: No space"):
        recordings.save("GPU", {"a": {"what": "cell", "text": "new"}})
    assert contents(tmp_path) == before


@pytest.mark.parametrize("form", [["colab", "--repo", "https://example.org/lab"], ["class"]])
def test_an_export_that_meets_a_full_disk_can_be_run_again(form, tmp_path, monkeypatch):
    def export(name):
        status = main(["export", form[0], str(tmp_path / name), *form[1:]])
        files = (path for path in (tmp_path / name).rglob("*") if path.is_file())
        return status, {path.name: path.read_bytes() for path in files}

    with monkeypatch.context() as patch:
        fill_disk(patch, after=1)
        assert export("again")[0] == 1
    assert export("again") == export("once")


def test_a_staged_export_arrives_whole_or_not_at_all(tmp_path, monkeypatch):
    fill_disk(monkeypatch, after=1)
    with pytest.raises(lab.InputError, match="No space"), staged(tmp_path) as out:
        (out / "a" / "b").mkdir(parents=True)
        (out / "a" / "b" / "one").touch()
        (out / "a" / "b" / "two").touch()
    assert contents(tmp_path) == {}


BAD_PATHS = ["~nouser_x/m.txt", "a\0b", "\ud800", "x" * 5000, "loop/m.txt"]


@pytest.fixture
def beside_a_loop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loop").symlink_to("loop")


@pytest.mark.parametrize("path", [*BAD_PATHS, None, 3, b"m.txt", "."], ids=lambda p: ascii(p)[:20])
def test_a_bad_path_for_a_matrix(path, beside_a_loop):
    with pytest.raises(lab.InputError):
        lab.read_matrix(path)


@pytest.mark.parametrize("path", BAD_PATHS, ids=lambda path: ascii(path)[:20])
@pytest.mark.parametrize("command", ["open --copy-only", "export class"])
def test_a_bad_path_on_the_command_line(command, path, beside_a_loop, capsys):
    assert main([*command.split(), path]) == 1
    assert capsys.readouterr().err.startswith("matmul-lab: ") and os.listdir() == ["loop"]


def test_an_interrupted_command_has_no_traceback(tmp_path, monkeypatch, capsys):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    assert main(["open", str(tmp_path), "--copy-only"]) == 130
    assert capsys.readouterr().err == "matmul-lab: Interrupted.\n" and contents(tmp_path) == {}
