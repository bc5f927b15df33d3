"""A real JupyterHub on loopback, with the settings in hub/, from release to feedback.

It adds three accounts and removes them, so run it as root on a machine that you can spare. It
needs configurable-http-proxy on the PATH, and a /usr/bin/python3 of 3.11 or later.
"""

import contextlib
import html
import os
import secrets
import shutil
import socket
import subprocess
import time
from pathlib import Path

import nbformat
import psutil
import pytest
import requests

from matmul_lab.files import NOTEBOOKS
from submissions import KINDS, NAME, answer

ROOT = NOTEBOOKS.parent
pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can add accounts")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(is_ready):
    for _ in range(600):
        with contextlib.suppress(requests.ConnectionError):
            if is_ready():
                return
        time.sleep(0.5)
    pytest.fail("A server never answered.")


class User:
    """An account, and the requests that its browser would make."""

    def __init__(self, name, homes):
        self.name, self.home, self.password = name, homes / name, secrets.token_hex()
        self.browser = requests.Session()
        self.browser.trust_env = False

    def _token(self, path):
        return next(c.value for c in self.browser.cookies if (c.name, c.path) == ("_xsrf", path))

    def log_in(self, hub):
        self.browser.get(f"{hub}/hub/login")
        form = {"username": self.name, "password": self.password, "_xsrf": self._token("/hub/")}
        self.browser.post(f"{hub}/hub/login", form).raise_for_status()
        self.url = f"{hub}/user/{self.name}"
        wait_until(lambda: self.browser.get(f"{self.url}/lab").url.startswith(f"{self.url}/lab"))

    def ask(self, method, path, body=None):
        headers = {"X-XSRFToken": self._token(f"/user/{self.name}/")}
        reply = self.browser.request(method, f"{self.url}/{path}", json=body, headers=headers)
        reply.raise_for_status()
        return reply.json()

    def press(self, path, body=None):
        reply = self.ask("POST", path, body)
        assert reply["success"], reply

    def run(self, *command, **env):
        env = {"HOME": str(self.home), "PATH": "/usr/bin:/bin", **env}
        account = {"user": self.name, "group": self.name, "extra_groups": []}
        return subprocess.run(command, cwd=self.home, env=env, capture_output=True, **account)


@pytest.fixture
def users(shared):
    """A teacher and two students, in a group of their own."""
    group = f"mlab{secrets.token_hex(3)}"
    made = [User(group + role, shared) for role in ("teacher", "one", "two")]
    with contextlib.ExitStack() as undo:
        subprocess.run(["groupadd", group], check=True)
        undo.callback(subprocess.run, ["groupdel", group])
        for user in made:
            add = ["useradd", "-mU", "-G", group, "-d", user.home, user.name]
            subprocess.run(add, check=True)
            undo.callback(subprocess.run, ["userdel", "-f", user.name])
            subprocess.run("chpasswd", input=f"{user.name}:{user.password}".encode(), check=True)
        yield group, *made


@pytest.fixture
def python(new_python, repository):
    """The hub's environment, which has no assignments."""
    package = f"{repository}[simulator,jupyter,class]"
    return new_python("environment", package, "jupyterhub>=5", base="/usr/bin/python3")


@pytest.fixture
def hub(python, users, shared, tmp_path):
    """Its address. Only the ports and the group differ from the shipped settings."""
    shutil.copytree(ROOT / "hub", shared / "hub")
    url = f"http://127.0.0.1:{free_port()}"
    command = [
        python, "-m", "jupyterhub", "-f", shared / "hub" / "jupyterhub_config.py",
        f"--JupyterHub.bind_url={url}", f"--JupyterHub.hub_port={free_port()}",
        f"--ConfigurableHTTPProxy.api_url=http://127.0.0.1:{free_port()}",
        f"--LocalAuthenticator.allowed_groups={users[0]}",
    ]  # fmt: skip
    env = {"PATH": os.environ["PATH"], "MATMUL_LAB_EXCHANGE": str(shared / "exchange")}
    with subprocess.Popen(command, cwd=tmp_path, env=env) as process:
        try:
            wait_until(lambda: User("", Path()).browser.get(f"{url}/hub/login").ok)
            yield url
        finally:
            process.terminate()


def test_from_release_to_feedback(hub, python, users):
    _, teacher, *students = users
    for part in ("helpers", "kernels", "notebooks"):
        shutil.copytree(ROOT / part, teacher.home / "checkout" / part)
    export = [python, "-m", "matmul_lab", "export", "class", "course"]
    assert teacher.run(*export, PYTHONPATH="checkout/helpers").returncode == 0
    master = teacher.home / "course" / "source" / NAME / f"{NAME}.ipynb"
    formgrader = f"formgrader/api/assignment/{NAME}"
    which = {"course_id": "matmul-lab", "assignment_id": NAME}

    teacher.log_in(hub)
    teacher.press(f"{formgrader}/assign")
    teacher.press(f"{formgrader}/release")

    for student, kind in zip(students, ("right", "racy"), strict=True):
        student.log_in(hub)
        student.press("assignments/fetch", which)
        path = f"api/contents/{NAME}/{NAME}.ipynb"
        notebook = nbformat.from_dict(student.ask("GET", path)["content"])
        assert not any("HIDDEN" in c.source or "left_sum" in c.source for c in notebook.cells)
        answer(notebook, nbformat.read(master, 4), KINDS[kind][0])
        student.ask("PUT", path, {"type": "notebook", "content": notebook})
        student.press("assignments/submit", which)

    shown = students[0].run("find", teacher.home.parent, "-name", "a[1-9]_*.ipynb", "-readable")
    paths = map(Path, shown.stdout.decode().splitlines())
    places = {path.relative_to(teacher.home.parent) for path in paths}
    others = {place for place in places if place.parts[0] != students[0].name}
    assert others == {Path("exchange/matmul-lab/outbound", NAME, f"{NAME}.ipynb")}

    sockets = [s for p in psutil.Process().children(recursive=True) for s in p.net_connections()]
    assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}

    teacher.press(f"{formgrader}/collect")
    graded = teacher.run(python.parent / "matmul-lab", "grade", NAME, "--course", "course")
    assert graded.returncode == 0, graded
    marks = teacher.ask("GET", f"formgrader/api/submissions/{NAME}")
    assert {m["student"]: m["score"] for m in marks} == {students[0].name: 10, students[1].name: 2}
    teacher.press(f"{formgrader}/release_feedback")

    for student, words in zip(students, ("within budget", "race on line"), strict=True):
        student.press("assignments/fetch_feedback", which)
        (page,) = student.home.glob(f"{NAME}/feedback/*/*.html")
        assert words in html.unescape(page.read_text(encoding="utf-8"))
