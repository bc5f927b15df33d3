"""The cache on disk: what it keys on, and what it survives."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import pytest

from matmul_lab.compiler import cache, toolchain
from matmul_lab.compiler.nvrtc import Nvrtc
from matmul_lab.compiler.toolchain import Build, Job, Output

JOB = Job("__global__ void f(int* a) { *a = 1; }", Build.MACHINE, "75", ("f",))


@dataclass
class Counting:
    """A toolchain that counts its runs."""

    version: str = "1"
    runs: int = 0

    def identity(self):
        return self.version

    def compile(self, job):
        self.runs += 1
        return Output(True, "log", job.source, bytes(range(256)), job.expressions)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.SETTING, str(tmp_path / "cache"))


def entries():
    return [path for path in cache.folder().rglob("*") if path.is_file()]


def test_a_job_is_compiled_once_and_comes_back_unchanged():
    first = toolchain.run(Nvrtc(), JOB)
    impostor = Counting(Nvrtc().identity())
    assert first.cubin and toolchain.run(impostor, JOB) == first and not impostor.runs


def test_every_part_of_a_job_and_the_compiler_are_in_the_key():
    changes = [{}, {"source": ""}, {"build": Build.CHECKING}, {"arch": "80"}, {"expressions": ()}]
    for compiler in (Counting("1"), Counting("2")):
        for change in changes * 2:
            toolchain.run(compiler, replace(JOB, **change))
        assert compiler.runs == len(changes)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-1],
        lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:],
        lambda data: b"not an entry",
    ],
)
def test_a_damaged_entry_is_made_again(damage):
    compiler = Counting()
    right = toolchain.run(compiler, JOB)
    (entry,) = entries()
    entry.write_bytes(damage(entry.read_bytes()))
    assert toolchain.run(compiler, JOB) == toolchain.run(compiler, JOB) == right
    assert compiler.runs == 2


def test_an_entry_under_the_wrong_name_is_not_used():
    cache.write("a1", b"one")
    (entry,) = entries()
    entry.rename(entry.with_name("a2.gz"))
    assert cache.read("a2") is None


def test_a_folder_that_cannot_be_made_costs_only_time(tmp_path):
    (tmp_path / "cache").write_text("a file in the way")
    assert toolchain.run(Counting(), JOB).ok


def test_a_full_disk_leaves_nothing_behind(monkeypatch):
    def refuse(*paths):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "replace", refuse)
    assert toolchain.run(Counting(), JOB).ok and not entries()


def test_the_least_recently_used_entry_goes_first(monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 16 * 3500)
    for age, key in enumerate(("a1", "a2", "a3")):
        cache.write(key, os.urandom(1000))
        os.utime(cache.folder() / "a" / f"{key}.gz", (age, age))
    assert cache.read("a1")
    cache.write("a4", os.urandom(1000))
    assert sorted(path.stem for path in entries()) == ["a1", "a3", "a4"]


SHARING = """
from matmul_lab.compiler import cache
cache.MOST_BYTES = 16 * 400
for turn in range(200):
    key = f"a{turn % 5}"
    cache.write(key, key.encode() * 9999)
    assert cache.read(key) in (None, key.encode() * 9999)
"""


def test_processes_and_threads_never_see_half_an_entry(monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", cache.MOST_BYTES)
    with subprocess.Popen([sys.executable, "-c", SHARING]) as other, ThreadPoolExecutor(3) as pool:
        while other.poll() is None:
            list(pool.map(lambda _: exec(SHARING, {}), range(3)))
    assert other.returncode == 0 and {path.suffix for path in entries()} == {".gz"}
