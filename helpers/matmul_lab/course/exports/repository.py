"""A repository's address, as git gives it or as a browser shows it, for pip and for Colab."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from ...errors import InputError

COLAB = "https://colab.research.google.com"
_GITHUB = re.compile(r"https://github\.com/([\w.-]+/[\w.-]+?)(?:\.git)?")
_GITHUB_HOST = re.compile(r"^(?:(?:https?://)?(?:www\.)?github\.com/|git@github\.com:)", re.I)
# A page of one revision, at GitHub, GitLab or Gitea. The revision's name, and any path, follow it.
_PAGE = re.compile(r"(?:/-)?/(?:tree|blob|commits?|releases/tag|src/(?:branch|tag|commit))/")
_PLAIN_REVISION = re.compile(r"main|master|[0-9a-f]{7,40}")
_COURSE_FOLDERS = ("notebooks", "kernels", "helpers", "docs", "tests")


@dataclass(frozen=True)
class Repository:
    url: str
    revision: str = ""  # a branch, a tag or a commit
    options: str = ""  # pip's own, such as subdirectory=course

    @property
    def requirement(self) -> str:
        """The address as pip wants it."""
        revision = f"@{quote(self.revision)}" if self.revision else ""
        return f"git+{self.url}{revision}{f'#{self.options}' if self.options else ''}"

    def in_colab(self, folder: Path) -> str:
        """Where Colab will find the folder once it is pushed; "" if that is not on GitHub."""
        if not (found := _GITHUB.fullmatch(self.url)):
            return ""
        path = "/".join([found[1], "blob", self.revision or "main", *_within_clone(folder)])
        return f"{COLAB}/github/{quote(path)}"


def _clone(folder: Path) -> Path | None:
    return next((p for p in (folder, *folder.parents) if (p / ".git").exists()), None)


def _within_clone(folder: Path) -> tuple[str, ...]:
    folder = folder.resolve()
    return folder.relative_to(_clone(folder) or folder.parent).parts


def _revisions(folder: Path) -> set[str]:
    """The branches and tags of the clone that holds the folder."""
    if not (clone := _clone(folder.resolve())):
        return set()
    command = ["git", "-C", str(clone), "for-each-ref", "--format=%(refname)"]
    try:
        refs = subprocess.run(command, capture_output=True, text=True).stdout.split()
    except OSError:  # there is no git
        return set()
    return {re.sub(r"^refs/(heads|tags|remotes/[^/]+)/", "", ref) for ref in refs}


def _revision(parts: list[str], folder: Path) -> str:
    """A branch's name may have slashes too, so a page's address does not say where it ends."""
    starts = ["/".join(parts[:end]) for end in range(1, len(parts) + 1)]
    if len(parts) == 1 or _PLAIN_REVISION.fullmatch(parts[0]):
        return parts[0]
    if known := _revisions(folder).intersection(starts):
        return max(known, key=len)
    folders = (*_COURSE_FOLDERS, *_within_clone(folder)[:1])
    guess = next((s for s, after in zip(starts, parts[1:], strict=False) if after in folders), "")
    guess = guess or starts[-1]
    print(f"The branch is taken to be {guess}. If it is not, give the repository as URL@BRANCH.")
    return guess


def parse(given: str, folder: Path) -> Repository:
    """What `--repo` names, for an export into this folder."""
    if Path(given).is_dir():
        return Repository(Path(given).resolve().as_uri())
    address = _GITHUB_HOST.sub("https://github.com/", given.removeprefix("git+"))
    if not re.fullmatch(r"(https?|ssh|file)://[^\s\[\]]+", address, re.I):
        raise InputError(f"--repo takes a repository's https:// address, not {given!r}.")
    split = urlsplit(address)
    host, path = f"{split.scheme}://{split.netloc}", split.path.rstrip("/")
    after_name = len("/".join(path.split("/")[:3]))  # an owner, too, may be called "tree"
    page = _PAGE.search(path, after_name) if split.scheme.startswith("http") else None
    if page and "@" not in path[: page.start()]:
        parts = unquote(path[page.end() :]).split("/")
        is_file = "blob" in page[0] and len(parts) > 1
        revision = _revision(parts[:-1] if is_file else parts, folder)
        return Repository(host + path[: page.start()], revision)
    path, _, revision = path.partition("@")
    if split.netloc == "github.com":
        path = "/".join(path.split("/")[:3])  # without the likes of /issues
        if not _GITHUB.fullmatch(host + path):
            raise InputError(f"{given} names no repository. One is at github.com/OWNER/NAME.")
    options = split.fragment if "=" in split.fragment else ""
    return Repository(host + path.rstrip("/"), unquote(revision), options)
