"""The addresses that `export colab --repo` takes."""

import subprocess

import pytest

from matmul_lab.course.exports import repository
from matmul_lab.errors import InputError

COURSE = "https://github.com/me/course"


@pytest.mark.parametrize(
    ("ending", "wanted"),
    [
        ("", ""),
        ("/", ""),
        (".git/", ".git"),
        ("?tab=readme-ov-file#readme", ""),
        ("/issues", ""),
        ("/@spring", "@spring"),
        (".git@term/tree/2", ".git@term/tree/2"),
        ("@v1#subdirectory=lab", "@v1#subdirectory=lab"),
        ("/tree/main", "@main"),
        ("/tree/main/", "@main"),
        ("/tree/main/week/1", "@main"),
        ("/tree/term/spring", "@term/spring"),
        ("/tree/term%2Fspring", "@term/spring"),
        ("/tree/term/spring/for%20class", "@term/spring"),
        ("/blob/spring/README.md#L3", "@spring"),
        ("/blob/term/spring/notebooks/00_start_here.ipynb", "@term/spring"),
        ("/commit/0123abc", "@0123abc"),
        ("/releases/tag/v1.0", "@v1.0"),
    ],
)
def test_any_page_of_a_repository_gives_what_pip_and_colab_want(ending, wanted, tmp_path):
    found = repository.parse(COURSE + ending, tmp_path / "for class")
    assert found.requirement == f"git+{COURSE}{wanted}"
    branch = wanted.partition("@")[2].partition("#")[0] or "main"
    assert found.in_colab(tmp_path / "for class").endswith(f"/me/course/blob/{branch}/for%20class")


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ("git@github.com:me/course.git", f"{COURSE}.git"),
        ("HTTP://www.GitHub.com/me/course", COURSE),
        ("https://github.com/tree/blob/tree/main", "https://github.com/tree/blob@main"),
        ("https://example.org/a/b/c/-/tree/dev?ref_type=heads", "https://example.org/a/b/c@dev"),
        ("git+ssh://git@example.org/a/b.git@dev", "ssh://git@example.org/a/b.git@dev"),
        ("file:///srv/a/tree/b", "file:///srv/a/tree/b"),
    ],
)
def test_other_spellings_and_hosts(given, wanted, tmp_path):
    assert repository.parse(given, tmp_path).requirement == f"git+{wanted}"


def test_the_clone_knows_where_a_branchs_name_ends(tmp_path, capsys):
    address = f"{COURSE}/tree/term/spring/week"
    assert repository.parse(address, tmp_path / "out").revision == "term/spring/week"
    assert "taken to be term/spring/week" in capsys.readouterr().out
    git = ["git", "-C", tmp_path, "-c", "user.name=T", "-c", "user.email=t@example.org"]
    subprocess.run([*git, "init", "-qb", "term/spring"], check=True)
    subprocess.run([*git, "commit", "-qm", "Start", "--allow-empty"], check=True)
    assert repository.parse(address, tmp_path / "out").revision == "term/spring"
    assert not capsys.readouterr().out


@pytest.mark.parametrize("given", ["not an address", "https://github.com/me", "https://[x/y"])
def test_what_names_no_repository_is_refused(given, tmp_path):
    with pytest.raises(InputError, match="repository"):
        repository.parse(given, tmp_path)
